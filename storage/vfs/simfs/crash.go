package simfs

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

const sectorSize = 512

// inode is a file or a folder: as it is now, as it was synced, and the changes between the two.
type inode struct {
	number               uint64
	mode                 fs.FileMode
	group                int
	names                int
	target               string // of a symbolic link
	modified, syncedTime time.Time

	data, syncedData []byte
	writes           []write

	links       map[string]*link
	syncedMoves map[string]*move // the last for each name
	moves       []*move
}

// link is one name of an inode. A rename carries it along, so it is in one place after any crash.
type link struct {
	node    *inode
	synced  uint64 // the serial of its last synced move
	renamed uint64 // the serial of its last rename
}

// move is an atomic change of names: a creation has no from, and a removal no to.
type move struct {
	serial   uint64
	link     *link
	from, to slot
	synced   bool
	dropped  bool // by a failed sync
}

type write struct {
	offset   int
	data     []byte
	truncate bool
}

func (w write) applyTo(data []byte) []byte {
	if w.truncate {
		return nil
	}
	data = append(data, make([]byte, max(0, w.offset+len(w.data)-len(data)))...)
	copy(data[w.offset:], w.data)
	return data
}

func (d *disk) newInode(mode fs.FileMode) *inode {
	now := d.now()
	node := &inode{number: d.next(), mode: mode, modified: now, syncedTime: now}
	if mode.IsDir() {
		node.links, node.syncedMoves = map[string]*link{}, map[string]*move{}
	}
	return node
}

func (d *disk) write(node *inode, w write) {
	before := len(node.data)
	node.data, node.writes, node.modified = w.applyTo(node.data), append(node.writes, w), d.now()
	if node.names > 0 {
		d.used += int64(len(node.data) - before)
	}
}

func (d *disk) move(l *link, from, to slot) {
	m := &move{serial: d.next(), link: l, from: from, to: to}
	if from.folder != nil {
		delete(from.folder.links, from.name)
	}
	if to.folder != nil {
		to.folder.links[to.name] = l
	}
	for _, s := range m.slots() {
		s.folder.moves, s.folder.modified = append(s.folder.moves, m), d.now()
	}
}

func (m *move) slots() []slot {
	return slices.DeleteFunc([]slot{m.from, m.to}, func(s slot) bool { return s.folder == nil })
}

// recordIn notes a move in last, which holds the last move of each name of folder.
func (m *move) recordIn(folder *inode, last map[string]*move) {
	for _, s := range m.slots() {
		if old := last[s.name]; s.folder == folder && (old == nil || old.serial < m.serial) {
			last[s.name] = m
		}
	}
}

// syncNames syncs a folder, or fails to: then its changes stay in doubt for good.
func (n *inode) syncNames(keep bool) {
	for _, m := range n.moves {
		if m.dropped = m.dropped || !keep; m.dropped {
			continue
		}
		m.synced, m.link.synced = true, max(m.link.synced, m.serial)
		for _, s := range m.slots() {
			m.recordIn(s.folder, s.folder.syncedMoves)
		}
	}
	n.moves = slices.DeleteFunc(n.moves, func(m *move) bool { return m.synced })
}

// sync makes a file's contents, or a folder's names, durable.
func (n *inode) sync(withTime bool) {
	for _, w := range n.writes {
		n.syncedData = w.applyTo(n.syncedData)
	}
	n.writes = nil
	n.syncNames(true)
	if withTime {
		n.syncedTime = n.modified
	}
}

// flushDrive makes all that was synced lazily durable, or else fails to: then no later flush saves it.
func (d *disk) flushDrive(keep bool) {
	for _, node := range d.inDriveCache {
		if keep {
			node.sync(true)
		}
	}
	d.inDriveCache = nil
}

// Crash returns a new disk with what a power failure now might leave: all that was synced, and a random
// part of the rest. Writes are lost or torn, in any order. Each creation, link, rename and removal has
// happened whole or not at all, whatever became of the others. The old disk carries on unharmed.
func (f *FS) Crash(rng *rand.Rand) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := crash{
		rng: rng, odds: []float64{0, 0.2, 0.5, 0.5, 0.8, 1}[rng.IntN(6)],
		disk:    &disk{options: f.options, serial: f.serial, lastTime: f.lastTime},
		decided: map[*move]bool{}, latest: map[*link]uint64{}, lastMoves: map[*inode]map[string]*move{}, copies: map[*inode]*inode{},
	}
	c.decideMoves(f.root)
	c.disk.root = c.copy(f.root)
	c.disk.root.names = 1
	return &FS{disk: c.disk}
}

type crash struct {
	rng       *rand.Rand
	odds      float64 // that a change which was not synced survives
	disk      *disk
	decided   map[*move]bool
	latest    map[*link]uint64
	lastMoves map[*inode]map[string]*move
	copies    map[*inode]*inode
}

func (c *crash) survives() bool { return c.rng.Float64() < c.odds }

func (c *crash) decideMoves(folder *inode) {
	if !folder.mode.IsDir() || c.lastMoves[folder] != nil {
		return
	}
	last := maps.Clone(folder.syncedMoves)
	c.lastMoves[folder] = last
	for _, m := range folder.moves {
		if _, ok := c.decided[m]; !ok {
			c.decided[m] = c.survives()
		}
		if c.decided[m] {
			m.recordIn(folder, last)
			c.latest[m.link] = max(c.latest[m.link], m.serial)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(last)) {
		c.decideMoves(last[name].link.node)
	}
}

func (c *crash) copy(old *inode) *inode {
	if node := c.copies[old]; node != nil {
		return node
	}
	node := c.disk.newInode(old.mode)
	c.copies[old] = node
	node.group, node.target, node.modified = old.group, old.target, old.syncedTime
	if c.survives() {
		node.modified = old.modified
	}
	node.syncedTime = node.modified
	node.data = c.contents(old)
	node.syncedData = bytes.Clone(node.data)
	c.disk.used += int64(len(node.data))

	last := c.lastMoves[old]
	for _, name := range slices.Sorted(maps.Keys(last)) {
		if m := last[name]; m.to == (slot{old, name}) && m.serial == max(m.link.synced, c.latest[m.link]) {
			kept := &link{node: c.copy(m.link.node), synced: c.disk.next()}
			kept.node.names++
			node.links[name] = kept
			node.syncedMoves[name] = &move{serial: kept.synced, link: kept, to: slot{node, name}, synced: true}
		}
	}
	return node
}

func (c *crash) contents(old *inode) []byte {
	data := bytes.Clone(old.syncedData)
	for _, w := range old.writes {
		switch tear := c.rng.IntN(4); {
		case !c.survives():
		case w.truncate || c.odds == 1 || tear < 2:
			data = w.applyTo(data)
		case tear == 2: // cut short anywhere
			data = write{offset: w.offset, data: w.data[:c.rng.IntN(len(w.data))]}.applyTo(data)
		default: // only some sectors
			for start := 0; start < len(w.data); {
				end := min(len(w.data), start+sectorSize-(w.offset+start)%sectorSize)
				if c.rng.IntN(2) == 0 {
					data = write{offset: w.offset + start, data: w.data[start:end]}.applyTo(data)
				}
				start = end
			}
		}
	}
	return data
}
