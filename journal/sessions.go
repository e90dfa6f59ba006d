package journal

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

const (
	sessionIDSize      = 16
	defaultMaxSessions = 1 << 16
	// maxAnswers bounds what is kept for a client that never says what it has received.
	maxAnswers = 1 << 12
)

// sessions tells a resend from a new write. A refusal is not logged by itself, since it changes nothing.
// It rides on the session's next record, which would otherwise make it look applied.
type sessions struct {
	byID  map[string]*session
	limit int
	// changed holds the ids that no version has yet, each with the count of changes at its last.
	changed         map[string]uint64
	changes         uint64
	forgottenBefore uint64
}

type session struct {
	*stored.Session
	loggedUpTo uint64
}

func loadSessions(ctx context.Context, base *manifest.Snapshot, limit int) (*sessions, error) {
	s := &sessions{
		byID: map[string]*session{}, changed: map[string]uint64{},
		limit: cmp.Or(limit, defaultMaxSessions), forgottenBefore: base.Checkpoint.GetForgottenBefore(),
	}
	for row, err := range base.SessionTable().Scan(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		s.byID[row.Key] = &session{row.Value, row.Value.Counter}
	}
	return s, nil
}

// mark lets a client say, in a resend, how early its write can have been applied.
func (s *state) mark() []byte { return le.AppendUint64(le.AppendUint64(nil, s.base.JournalId), s.seq) }

// recall returns the outcome of a write that came before, or nil for a new one.
func (s *sessions) recall(request *api.WriteRequest, journalID uint64) *api.Outcome {
	known, since := s.byID[string(request.Session)], request.ResentSince
	switch {
	case known == nil && len(since) > 0 && (len(since) != 16 || le.Uint64(since) != journalID || le.Uint64(since[8:]) < s.forgottenBefore),
		known != nil && request.Counter <= known.Answered:
		return api.OutcomeOf(fault.OutcomeUnknown.Errorf("this write was sent too long ago to tell whether it was applied: read the data to find out"))
	case known == nil || request.Counter > known.Counter:
		return nil
	}
	if i := slices.IndexFunc(known.Answers, func(a *stored.Answer) bool { return a.Counter == request.Counter }); i >= 0 {
		return known.Answers[i].Outcome
	}
	return &api.Outcome{}
}

// update returns what a record must say about its session.
func (s *sessions) update(request *api.WriteRequest, outcome *api.Outcome) *stored.Session {
	update := &stored.Session{Id: request.Session, Counter: request.Counter, Answered: min(request.Answered, request.Counter-1)}
	if known := s.byID[string(request.Session)]; known != nil {
		first := len(known.Answers)
		for first > 0 && known.Answers[first-1].Counter > max(known.loggedUpTo, update.Answered) {
			first--
		}
		update.Answers = slices.Clone(known.Answers[first:])
	}
	if proto.Size(outcome) > 0 {
		update.Answers = append(update.Answers, &stored.Answer{Counter: request.Counter, Outcome: outcome})
	}
	return update
}

// logged takes in the update of a record.
func (s *sessions) logged(update *stored.Session, seq uint64) {
	s.note(update, seq).loggedUpTo = update.Counter
}

// note takes in an update.
func (s *sessions) note(update *stored.Session, seq uint64) *session {
	id := string(update.Id)
	known := s.byID[id]
	if known == nil {
		s.makeRoom()
		known = &session{Session: &stored.Session{}}
		s.byID[id] = known
	}
	for _, answer := range update.Answers {
		if answer.Counter > known.Counter {
			known.Answers = append(known.Answers, answer)
		}
	}
	known.Counter, known.Answered, known.LastSeq = update.Counter, max(known.Answered, update.Answered), seq
	for len(known.Answers) > 0 && (known.Answers[0].Counter <= known.Answered || len(known.Answers) > maxAnswers) {
		known.Answered, known.Answers = max(known.Answered, known.Answers[0].Counter), known.Answers[1:]
	}
	s.touch(id)
	return known
}

func (s *sessions) touch(id string) {
	s.changes++
	s.changed[id] = s.changes
}

// makeRoom forgets the quarter of the sessions that wrote least recently, once there are too many.
func (s *sessions) makeRoom() {
	if len(s.byID) < s.limit {
		return
	}
	ids := slices.SortedFunc(maps.Keys(s.byID), func(a, b string) int { return cmp.Compare(s.byID[a].LastSeq, s.byID[b].LastSeq) })
	for _, id := range ids[:len(ids)/4+1] {
		s.forgottenBefore = max(s.forgottenBefore, s.byID[id].LastSeq+1)
		delete(s.byID, id)
		s.touch(id)
	}
}

// unsaved returns a copy of each changed session; a forgotten one is nil.
func (s *sessions) unsaved() map[string]*stored.Session {
	unsaved := make(map[string]*stored.Session, len(s.changed))
	for id := range s.changed {
		if unsaved[id] = nil; s.byID[id] != nil {
			unsaved[id] = proto.CloneOf(s.byID[id].Session)
		}
	}
	return unsaved
}

// saved notes that a version holds the first so many changes.
func (s *sessions) saved(changes uint64) {
	maps.DeleteFunc(s.changed, func(_ string, at uint64) bool { return at <= changes })
}
