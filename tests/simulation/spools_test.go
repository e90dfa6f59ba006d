package simulation

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func (c *cluster) step() {
	switch choice := c.g.IntN(40); {
	case choice < 16:
		c.spool(c.g.IntN(3))
	case choice < 19:
		c.spoolJob(c.g.IntN(3))
	case choice < 26:
		c.writeDirectly()
	case choice < 29:
		c.read()
	case choice < 31:
		c.compact()
	case choice < 33:
		c.collect()
	case choice < 36:
		c.leave()
	case choice < 38:
		c.stopOwners()
	case choice == 38:
		c.detach()
	default:
		c.removeAll()
	}
}

// refreshAll does what a spooler's server does before it tells a writer about an array.
func (c *cluster) refreshAll() {
	for _, p := range c.spoolers {
		if p != nil && !p.hurt && p.removals == c.removals {
			require.NoError(c.t, p.spooler.Refresh(ctx, 0))
		}
	}
}

func TestSpoolsAgreeWithModel(t *testing.T) {
	eachSeed(t, 12, 300, func(t *testing.T, seed uint64) {
		c := newCluster(t, seed, newPlace(seed))
		c.setUp()
		for range 120 {
			if c.step(); c.g.IntN(20) == 0 {
				c.spoolReplacement(c.g.IntN(3))
				if c.g.IntN(2) == 0 {
					c.read()
				}
				c.refreshAll()
			}
		}
		c.finish()
	})
}

// A job that deletes an array conflicts exactly if that was written to while the job was open.
func TestAJobErasesNoAcknowledgedWrite(t *testing.T) {
	eachSeed(t, 6, 120, func(t *testing.T, seed uint64) {
		c := newCluster(t, seed, newPlace(seed))
		c.setUp()
		for round := range 12 {
			c.refreshAll()
			c.spool(0)
			var p *process
			if round%2 == 0 {
				p = c.aSpooler(2)
			}
			send, replacement, written := c.through(p), c.creation("a"), false
			job := send(beginJob("job")).Job
			require.Zero(t, send(c.framesOf(replacement, job)...).Code)
			for range c.g.IntN(6) {
				choice := c.g.IntN(8)
				[]func(){c.writeDirectly, func() { c.spool(1) }, c.compact, c.compact, c.collect, c.leave, c.leave, c.stopOwners}[choice]()
				written = written || choice < 2
			}
			if !written {
				c.expect(p, replacement, func() *api.Outcome { return send(commitJob(job)) })
				continue
			}
			require.ErrorIs(t, send(commitJob(job)).Err(), fault.Conflict)
			require.Zero(t, send(&api.WriteRequest{Control: &api.WriteRequest_AbortJob{AbortJob: job}}).Code)
			c.read()
		}
		c.refreshAll()
		c.finish()
	})
}

// scene is a script that is interfered with, and what comes before it.
type scene struct {
	name            string
	prepare, script func(*cluster)
	// brief says that the script is short enough to try each of its points with everything that can happen meanwhile.
	brief bool
}

func withSpools(c *cluster) {
	c.spool(0)
	c.spool(1)
	c.spoolJob(0)
}

var scenes = []scene{
	{"first spool beside an owner", func(c *cluster) { c.aSpooler(0) }, func(c *cluster) { c.spool(0) }, true},
	{"first spool with no owner", func(c *cluster) { c.leave(); c.aSpooler(0) }, func(c *cluster) { c.spool(0) }, true},
	{"later spool", withSpools, func(c *cluster) { c.spool(0) }, true},
	{"spool after its round", func(c *cluster) { c.spool(0); c.collect() }, func(c *cluster) { c.spool(0) }, false},
	{"job", withSpools, func(c *cluster) { c.spoolJob(1) }, false},
	{"metadata", withSpools, func(c *cluster) { c.write(c.aSpooler(1), c.attributes()) }, false},
	{"direct write", withSpools, (*cluster).writeDirectly, false},
	{"collection", func(c *cluster) { withSpools(c); c.compact(); c.spool(1) }, (*cluster).collect, false},
	{"detach", withSpools, (*cluster).detach, false},
}

// attributes is a write of cells that also changes the metadata, in a way that the model does not see.
func (c *cluster) attributes() write {
	w, unseen := c.cells(1), deleteNode("g")
	w.steps = append(w.steps, unseen)
	return w
}

// removesBothFolders is the index of the last of the meanwhiles.
var removesBothFolders = len(meanwhiles) - 1

// meanwhiles are what the others do while a process is paused.
var meanwhiles = []func(*cluster){
	func(c *cluster) { c.spool(1); c.spool(2); c.spool(1) },
	func(c *cluster) { c.spool(2); c.writeDirectly(); c.spool(1); c.read() },
	func(c *cluster) {
		c.spool(1)
		c.compact()
		c.collect()
		c.collect()
		c.spool(2)
		c.leave()
	},
	func(c *cluster) { c.spool(2); c.detach(); c.writeDirectly(); c.spool(1); c.spool(1) },
	func(c *cluster) { c.removeAll(); c.spool(2); c.spool(2); c.writeDirectly() },
}

// atEachPoint plays each scene again and again, and interferes at its first point, then at its second, and so on.
// A point is before an operation that changes something and, with listings, before each of those too.
func atEachPoint(t *testing.T, listings bool, variants int, interfere func(c *cluster, p *process, variant int) error) {
	var points atomic.Int64
	eachSeed(t, 2, 10, func(t *testing.T, seed uint64) {
		for _, s := range scenes {
			for k, reached := 1, true; reached; k += stride() {
				for variant := range variants {
					if variant != (k+int(seed))%variants && !s.brief && os.Getenv("ZJ_SOAK") == "" {
						continue
					}
					reached = false
					t.Run(fmt.Sprint(s.name, " ", k, " ", variant), func(t *testing.T) {
						play(newCluster(t, seed+uint64(k), newPlace(seed)), s, func(c *cluster) {
							var count atomic.Int64
							c.setHook(func(p *process, mutates bool) error {
								if !mutates && !listings || count.Add(1) != int64(k) {
									return nil
								}
								c.setHook(nil)
								c.disturbed, reached = true, true
								return interfere(c, p, variant)
							})
						})
					})
					points.Add(1)
				}
			}
		}
	})
	t.Logf("%d points", points.Load())
}

// play prepares a scene, has its hook set, and runs it.
func play(c *cluster, s scene, setHook func(*cluster)) {
	c.setUp()
	s.prepare(c)
	setHook(c)
	s.script(c)
	c.setHook(nil)
	// These show whether the order still holds.
	c.spool(2)
	c.writeDirectly()
	c.finish()
}

func TestSpoolsWithAPauseAtEveryOperation(t *testing.T) {
	atEachPoint(t, true, len(meanwhiles), func(c *cluster, _ *process, variant int) error {
		switch {
		case c.root.weak && c.isKeptOutByADetach():
		case c.root.weak && variant == removesBothFolders:
			// Such a service lets a request that is under way land in any store at that place. P6 says so.
		default:
			meanwhiles[variant](c)
		}
		return nil
	})
}

// isKeptOutByADetach reports whether a claimant is told to wait for a detach.
func (c *cluster) isKeptOutByADetach() bool {
	p := c.newProcess()
	store, err := p.open()
	require.NoError(c.t, err)
	last, err := owner.Last(ctx, store)
	require.NoError(c.t, err)
	if !last.Detached {
		return false
	}
	c.owners = append(c.owners, p)
	p.owner, err = start(p.place)
	reason, _ := fault.ReasonOf(err)
	return reason == fault.DetachUnfinished
}

func TestSpoolsWithAFaultAtEveryOperation(t *testing.T) {
	faults := []error{syscall.EIO, lostReply{syscall.EIO}, simfs.ErrKilled}
	atEachPoint(t, false, len(faults), func(_ *cluster, p *process, variant int) error {
		if p.hurt = true; faults[variant] == simfs.ErrKilled { //nolint:errorlint // It is that very value.
			p.kill()
		}
		return faults[variant]
	})
}

func TestSpoolsWithAPowerFailureAtEveryOperation(t *testing.T) {
	points := 0
	eachSeed(t, 2, 30, func(t *testing.T, seed uint64) {
		for _, s := range scenes {
			c, rng := newCluster(t, seed, newPlace(seed)), rand.New(rand.NewPCG(seed, 5))
			c.setUp()
			s.prepare(c)
			var mu sync.Mutex
			var crashes []*cluster
			crash := func(_ *process, mutates bool) error {
				mu.Lock()
				defer mu.Unlock()
				c.mu.Lock()
				defer c.mu.Unlock()
				if mutates {
					after := newCluster(t, seed, c.root.crash(rng))
					after.beliefs, after.removals, crashes = c.beliefs, 1, append(crashes, after)
				}
				return nil
			}
			c.setHook(crash)
			s.script(c)
			c.setHook(nil)
			for range 4 { // What was not synced survives some crashes by chance.
				_ = crash(nil, true)
			}
			c.stopOwners()
			for i := 0; i < len(crashes); i += stride() {
				after := crashes[i]
				t.Run(fmt.Sprint(s.name, " ", i), func(t *testing.T) {
					after.t = t
					if i%2 == 0 { // It comes before any owner, but may hide what was lost.
						after.spool(0)
					}
					after.finish()
				})
				points++
			}
		}
	})
	t.Logf("%d crash points", points)
}
