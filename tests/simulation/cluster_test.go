package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

// beliefs are the models that the store may hold. No write is ever sent twice, so one may be in doubt: it is under
// way, or its outcome is unknown. It can take effect at any instant from its beginning on, and only once.
type beliefs struct {
	without []*model
	doubt   *write
	with    []*model
}

func applyToAll(w write, models []*model) (after []*model) {
	for _, m := range models {
		after = append(after, w.applyTo(m))
	}
	return after
}

// then returns the beliefs after a write that has returned.
func (b beliefs) then(w write) beliefs {
	b.without, b.with = applyToAll(w, b.without), applyToAll(w, b.with)
	if b.doubt != nil {
		b.with = append(b.with, applyToAll(*b.doubt, b.without)...)
	}
	return b
}

// seeing returns the beliefs that agree with a read.
func (b beliefs) seeing(t *testing.T, seen picture) beliefs {
	seen = seen.withoutCoverage()
	differs := func(m *model) bool { return !assert.ObjectsAreEqual(m.picture().withoutCoverage(), seen) }
	expected := b.any()
	b.without, b.with = slices.DeleteFunc(slices.Clone(b.without), differs), slices.DeleteFunc(slices.Clone(b.with), differs)
	if len(b.without)+len(b.with) == 0 {
		require.Equal(t, expected.picture().withoutCoverage(), seen)
	}
	if b.doubt != nil {
		b.with = append(b.with, applyToAll(*b.doubt, b.without)...)
	}
	return b
}

// restsOnCoverage reports whether a step combines with a cell that may hold the fill value. Whether such a cell counts
// as written changes with a detach, which the beliefs do not follow.
func (b beliefs) restsOnCoverage(next step, before []step) bool {
	op := next.op.GetPutCells()
	return op.Combine != "" && slices.ContainsFunc(slices.Concat(b.without, b.with), func(m *model) bool {
		if m = (write{steps: before}).applyTo(m); m == nil || m.arrays[op.Array.Path] == nil {
			return true
		}
		return slices.ContainsFunc(next.points, func(point []int64) bool {
			value, written := m.arrays[op.Array.Path].cells[cell(point)]
			return !written || value == fill
		})
	})
}

func (b beliefs) any() *model { return slices.Concat(b.without, b.with)[0] }

// process is an owner or a spooler, on a host of its own.
type process struct {
	place
	owner   *running
	spooler *spool.Spooler
	// removals is the cluster's count when the process began.
	removals int
	// busy says that it is in a call, and hurt that a fault has hit it.
	busy, hurt bool
}

// cluster drives owners and spoolers, and a model beside them. It runs one call at a time, unless one is paused.
type cluster struct {
	t    *testing.T
	g    generator
	root place

	mu      sync.Mutex // A crash copies the beliefs from any goroutine.
	beliefs beliefs

	owners   []*process
	spoolers [3]*process
	// removals counts the attempts to remove the journal.
	removals int
	// disturbed says that a fault or a pause has come, so that calls may fail.
	disturbed bool
	// hook sees each operation that changes something, and each listing.
	hook     func(p *process, mutates bool) error
	sessions uint64
}

func newCluster(t *testing.T, seed uint64, root place) *cluster {
	c := &cluster{t: t, g: generator{rand.New(rand.NewPCG(seed, 3))}, root: root}
	c.beliefs.without = []*model{newModel()}
	return c
}

func (c *cluster) believe(b beliefs) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beliefs = b
}

func (c *cluster) setHook(hook func(*process, bool) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hook = hook
}

func (c *cluster) newProcess() *process {
	p := &process{place: c.root.otherHost(), removals: c.removals}
	if p.bucket != nil {
		p.disk = c.root.disk.View() // The log of a bucket is on a local disk.
	}
	before := func(mutates, lists bool, lose func(error) error) error {
		c.mu.Lock()
		hook := c.hook
		c.mu.Unlock()
		if hook == nil || !mutates && !lists {
			return nil
		}
		err := hook(p, mutates)
		if lost, ok := errors.AsType[lostReply](err); ok {
			return lose(lost.error)
		}
		return err
	}
	p.disk.SetHook(func(op simfs.Op) error { return before(op.Kind.Mutates(), op.Kind == simfs.ReadDir, simfs.LostReply) })
	if p.bucket != nil {
		p.bucket.SetHook(func(r simbucket.Request) error {
			return before(r.Kind.Mutates(), r.Kind == simbucket.List, simbucket.LostReply)
		})
	}
	return p
}

func (p *process) call(do func() error) error {
	p.busy = true
	defer func() { p.busy = false }()
	return do()
}

// stopOwners kills those that are not paused.
func (c *cluster) stopOwners() {
	c.owners = slices.DeleteFunc(c.owners, func(p *process) bool {
		if !p.busy && p.owner != nil {
			p.kill()
			p.owner.kill()
			p.disk.CloseFiles()
		}
		return !p.busy
	})
}

// anOwner returns one that answers. It takes over from one that is paused, hurt or gone.
func (c *cluster) anOwner() *process {
	for _, p := range slices.Backward(c.owners) {
		if !p.busy && !p.hurt && p.removals == c.removals && p.owner != nil && p.owner.Journal().Err() == nil && p.owner.claim.Confirm(ctx) == nil {
			return p
		}
	}
	for attempt := 0; ; attempt++ {
		c.stopOwners()
		p := c.newProcess()
		c.owners = append(c.owners, p)
		err := p.call(func() (err error) {
			p.owner, err = start(p.place)
			return err
		})
		if err == nil {
			return c.anOwner()
		}
		if reason, _ := fault.ReasonOf(err); reason == fault.DetachUnfinished && attempt < 2 { // Follow its advice.
			c.root.bucket.View().RemoveAll(storeName + storage.JournalSuffix)
			c.useAnotherDisk()
			continue
		}
		require.True(c.t, c.disturbed && attempt < 2, "no owner starts: %v", err)
	}
}

// asOwner makes one call. Only the owner that a fault or a takeover has hit may fail.
func (c *cluster) asOwner(do func(*running) error) error {
	p, disturbedBefore := c.anOwner(), c.disturbed
	err := p.call(func() error { return do(p.owner) })
	if err != nil {
		require.True(c.t, c.disturbed && !disturbedBefore, "an undisturbed call has failed: %v", err)
		p.hurt = true
	}
	return err
}

// summoner implements [spool.Owner] for a spooler's store.
type summoner struct {
	*cluster
	store storage.Store
}

func (s summoner) Head(ctx context.Context) (*manifest.Snapshot, error) {
	if slices.ContainsFunc(s.owners, func(p *process) bool { return !p.busy && p.owner != nil && p.owner.Status().WaitingMetadata }) {
		s.compact()
	}
	history, err := manifest.Open(ctx, s.store)
	if err != nil {
		return nil, err
	}
	return history.Head(ctx)
}

func (s summoner) Summon(waiting context.Context, done func() (bool, error)) error {
	// Nothing may depend on a wait that can time out.
	if _, limited := waiting.Deadline(); limited && s.g.IntN(3) > 0 {
		return context.DeadlineExceeded
	}
	for range 5 {
		if over, err := done(); over || err != nil {
			return err
		}
		_ = s.asOwner(func(o *running) error { return o.Ingest(ctx) })
	}
	require.Fail(s.t, "owners look in the inbox, and a spooler still waits")
	return nil
}

// aSpooler returns one of the spoolers, or the next if that is paused. It returns nil if a fault keeps it from starting.
func (c *cluster) aSpooler(number int) *process {
	number %= len(c.spoolers)
	p := c.spoolers[number]
	if p != nil && p.busy {
		return c.aSpooler(number + 1)
	}
	if p != nil && !p.hurt {
		return p
	}
	if c.removals > 0 {
		c.anOwner() // It gives the store a journal again.
	}
	p = c.newProcess()
	c.spoolers[number] = p
	err := p.call(func() error {
		store, err := p.open()
		if err == nil {
			p.spooler, err = spool.NewSpooler(ctx, store, summoner{c, store})
		}
		return err
	})
	if err != nil {
		require.True(c.t, c.disturbed, "no spooler starts: %v", err)
		c.spoolers[number] = nil
		return nil
	}
	return p
}

// framesOf deals a write's ops into frames.
func (c *cluster) framesOf(w write, job uint64) []*api.WriteRequest {
	frames := []*api.WriteRequest{{Job: job}}
	for i, s := range w.steps {
		if last := frames[len(frames)-1]; i > 0 && c.g.IntN(2) == 0 {
			last.More, frames = true, append(frames, &api.WriteRequest{})
		}
		last, op := frames[len(frames)-1], proto.CloneOf(s.op)
		op.DataSize = uint64(len(s.data))
		last.Ops, last.Data = append(last.Ops, op), append(last.Data, s.data...)
	}
	return frames
}

// sender sends a write's frames, once, and returns the outcome.
type sender func(frames ...*api.WriteRequest) *api.Outcome

// through returns the way through a spooler, or through the owner if that is nil.
func (c *cluster) through(p *process) sender {
	return func(frames ...*api.WriteRequest) (outcome *api.Outcome) {
		if p != nil {
			stream := p.spooler.Stream()
			_ = p.call(func() error {
				for _, frame := range frames {
					outcome = stream.Add(ctx, frame)
				}
				return nil
			})
			return outcome
		}
		c.sessions++
		session := fmt.Appendf(nil, "%8d%8d", c.g.Uint32N(1e8), c.sessions)
		for _, frame := range frames {
			frame.Session, frame.Counter = session, 1
		}
		err := c.asOwner(func(o *running) error {
			response, err := o.send(frames, nil)
			outcome = response.GetOutcome()
			return err
		})
		if err != nil {
			return api.OutcomeOf(fault.OutcomeUnknown.Errorf("%s", err.Error()))
		}
		return outcome
	}
}

// mayRefuse fails the test unless there is a reason for a process's failure. The process is not used again.
func (c *cluster) mayRefuse(p *process, outcome *api.Outcome, disturbedBefore bool) {
	outlived := p != nil && p.removals != c.removals
	require.True(c.t, c.disturbed && !disturbedBefore || outlived && outcome.Reason == string(fault.JournalReplaced), "%v", outcome)
	if p != nil {
		p.hurt = true
	}
}

// expect makes the call that gives a write its effect, and notes what may have come of it.
func (c *cluster) expect(p *process, w write, call func() *api.Outcome) {
	disturbedBefore, alone := c.disturbed, c.beliefs.doubt == nil
	if b := c.beliefs; alone {
		c.believe(beliefs{b.without, &w, applyToAll(w, b.without)})
	}
	outcome := call()
	if outcome.Code != 0 {
		c.mayRefuse(p, outcome, disturbedBefore)
	}
	switch b := c.beliefs; {
	case outcome.Code == 0 && alone:
		require.NotEmpty(c.t, b.with)
		c.believe(beliefs{without: b.with})
	case outcome.Code == 0:
		c.believe(b.then(w))
	case alone && fault.Kind(outcome.Code) != fault.OutcomeUnknown:
		require.NotEmpty(c.t, b.without, "a write that has been read was refused: %v", outcome)
		c.believe(beliefs{without: b.without})
	}
}

// cells makes a write of some steps that fit.
func (c *cluster) cells(steps int) (w write) {
	m := c.beliefs.any()
	for len(w.steps) < steps {
		paths := slices.Sorted(maps.Keys(m.arrays))
		path := paths[c.g.IntN(len(paths))]
		if next := c.g.cells(path, m.arrays[path]); (write{steps: []step{next}}).applyTo(m) != nil && !c.beliefs.restsOnCoverage(next, w.steps) {
			w.steps = append(w.steps, next)
		}
	}
	return w
}

func (c *cluster) write(p *process, w write) {
	c.expect(p, w, func() *api.Outcome { return c.through(p)(c.framesOf(w, 0)...) })
}

func (c *cluster) writeDirectly() { c.write(nil, c.cells(1)) }

func (c *cluster) spool(number int) {
	if p := c.aSpooler(number); p != nil {
		c.write(p, c.cells(1+c.g.IntN(2)))
	}
}

// spoolReplacement replaces an array with one like it, which other spoolers learn from the inbox.
func (c *cluster) spoolReplacement(number int) {
	if p := c.aSpooler(number); p != nil {
		c.write(p, c.creation("a.b"))
	}
}

func beginJob(name string) *api.WriteRequest {
	return &api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: name}}
}

func commitJob(id uint64) *api.WriteRequest {
	return &api.WriteRequest{Control: &api.WriteRequest_CommitJob{CommitJob: id}}
}

func (c *cluster) spoolJob(number int) {
	p := c.aSpooler(number)
	if p == nil {
		return
	}
	send, w, disturbedBefore := c.through(p), c.cells(2), c.disturbed
	outcome := send(beginJob("job"))
	job := outcome.Job
	for i := 0; i < len(w.steps) && outcome.Code == 0; i++ {
		outcome = send(c.framesOf(write{steps: w.steps[i : i+1]}, job)...)
	}
	if outcome.Code != 0 {
		c.mayRefuse(p, outcome, disturbedBefore)
		return
	}
	commit := func() *api.Outcome { return send(commitJob(job)) }
	c.expect(p, w, commit)
}

// creation replaces an array. A path always gets the same small one, so that most writes overlap. The model's
// arrays keep generation zero, with which an op names whichever array is at its path.
func (c *cluster) creation(path string) write {
	for seed := uint64(len(path)); ; seed += 100 {
		w := generator{rand.New(rand.NewPCG(seed, 4))}.create(path)
		if shape := w.applyTo(newModel()).arrays[path].shape; len(shape) == 1 && shape[0] > 3 {
			return w
		}
	}
}

// setUp gives an empty store its arrays.
func (c *cluster) setUp() {
	c.write(nil, c.creation("a"))
	c.compact()
}

func (c *cluster) compact() {
	_ = c.asOwner(func(o *running) error {
		_, err := o.Compact(ctx, nil, nil)
		return err
	})
}

func (c *cluster) collect() {
	_ = c.asOwner(func(o *running) error {
		_, err := o.Collect(ctx, &api.CollectRequest{})
		return err
	})
}

func (c *cluster) detach() {
	_ = c.asOwner(func(o *running) error {
		c.removals++
		_, err := o.Detach(ctx)
		return err
	})
}

// removeAll removes both folders under whatever is running, and makes the store again.
func (c *cluster) removeAll() {
	c.removals++
	for _, name := range []string{storeName, storeName + storage.JournalSuffix} {
		if c.root.bucket != nil {
			c.root.bucket.View().RemoveAll(name)
		} else {
			require.NoError(c.t, errors.Join(vfs.RemoveAll(c.root.disk, "/"+name), c.root.disk.SyncDir("/")))
		}
	}
	if c.root.bucket != nil {
		c.useAnotherDisk() // Each journal has a log folder of its own.
	}
	// The write in doubt was to the old store.
	fresh := beliefs{without: []*model{newModel()}}
	if c.beliefs.doubt != nil {
		fresh.doubt, fresh.with = &write{}, fresh.without
	}
	c.believe(fresh)
	c.setUp()
}

func (c *cluster) useAnotherDisk() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.root.disk = simfs.New(simfs.Options{})
}

// leave has the owner release the store. If its log holds only spools, the next owner in a bucket has another disk.
func (c *cluster) leave() {
	_ = c.asOwner(func(o *running) error {
		waiting, jobs := o.Journal().Waiting(), o.Journal().Jobs()
		err := errors.Join(o.Close(), o.claim.Release(ctx))
		c.owners = slices.DeleteFunc(c.owners, func(p *process) bool { return p.owner == o })
		if err == nil && c.root.bucket != nil && waiting.Writes == waiting.Spooled && len(jobs)+len(c.owners) == 0 {
			c.useAnotherDisk()
		}
		return err
	})
}

// read does what the server does for a live read, and compares that with the beliefs.
func (c *cluster) read() {
	var live picture
	err := c.asOwner(func(o *running) (err error) {
		if err = o.TakeSpools(ctx); err == nil {
			live, err = o.live(0)
		}
		return err
	})
	if err == nil {
		c.believe(c.beliefs.seeing(c.t, live))
	}
}

// finish checks that nothing was lost or reordered, first as things are, and then once they are compacted.
func (c *cluster) finish() {
	defer c.stopOwners()
	c.setHook(nil)
	c.read()
	for number := range c.spoolers {
		c.spool(number)
	}
	for _, p := range c.spoolers {
		if p != nil && !p.hurt {
			require.NoError(c.t, p.spooler.Close(ctx))
		}
	}
	c.stopOwners()
	c.compact()
	c.collect()
	o := c.anOwner().owner
	plain, err := o.plain()
	require.NoError(c.t, err)
	c.beliefs.seeing(c.t, plain)
	report, err := o.Verify(ctx)
	require.NoError(c.t, err)
	require.Empty(c.t, report.Problems)
	require.True(c.t, o.Status().Complete)
}
