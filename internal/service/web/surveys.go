package web

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

const (
	keptSurveys   = 8
	surveysAtOnce = 2
	// A survey stands for surveyRest times its own duration, up to a limit, so that a page takes little from the writers.
	surveyRest    = 9
	maxSurveyRest = 30 * time.Second
	// surveyPatience is how long a page waits for a new survey before it gets the last one.
	surveyPatience = 150 * time.Millisecond
)

// arrayName names an array of a version, or with all acknowledged writes.
type arrayName struct{ version, path string }

type stampedSurvey struct {
	*heatmap.Survey
	stamp string
	taken time.Time
	err   error
}

// surveys keeps the page quick for an array whose survey is not: it renews them aside.
type surveys struct {
	turns chan struct{}

	mu   sync.Mutex
	kept *simplelru.LRU[arrayName, *surveySlot]
}

type surveySlot struct {
	last     stampedSurvey
	due      time.Time
	renewing chan struct{} // closed when it is done; nil unless under way
}

func newSurveys() *surveys {
	kept, _ := simplelru.NewLRU[arrayName, *surveySlot](keptSurveys, nil) // the size is valid
	return &surveys{kept: kept, turns: make(chan struct{}, surveysAtOnce)}
}

// get returns a recent survey. Its stamp tells whether it is the newest.
func (s *surveys) get(ctx context.Context, of arrayName, view func(context.Context, viewReader) error) (stampedSurvey, error) {
	s.mu.Lock()
	slot, found := s.kept.Get(of)
	if !found {
		slot = &surveySlot{}
		s.kept.Add(of, slot)
	}
	last := slot.last
	if slot.renewing == nil && (last.Survey == nil || time.Now().After(slot.due)) {
		slot.renewing = make(chan struct{})
		go s.renew(context.WithoutCancel(ctx), slot, last, of.path, view)
	}
	renewing := slot.renewing
	s.mu.Unlock()

	if renewing == nil {
		return last, nil
	}
	var impatient <-chan time.Time
	if last.Survey != nil {
		impatient = time.After(surveyPatience)
	}
	select {
	case <-ctx.Done():
		return last, ctx.Err()
	case <-impatient:
		return last, nil
	case <-renewing:
		s.mu.Lock()
		defer s.mu.Unlock()
		return slot.last, slot.last.err
	}
}

func (s *surveys) renew(ctx context.Context, slot *surveySlot, survey stampedSurvey, path string, view func(context.Context, viewReader) error) {
	s.turns <- struct{}{}
	defer func() { <-s.turns }()
	began := time.Now()
	err := view(ctx, func(ctx context.Context, view *merge.View, seq uint64) (err error) {
		if stamp := stampOf(view, seq); stamp != survey.stamp {
			survey = stampedSurvey{stamp: stamp}
			survey.Survey, err = heatmap.Take(ctx, view, &api.ArrayRef{Path: path})
		}
		return err
	})
	if survey.taken = began; err != nil {
		survey = stampedSurvey{err: err}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(slot.renewing)
	slot.last, slot.due, slot.renewing = survey, time.Now().Add(min(surveyRest*time.Since(began), maxSurveyRest)), nil
}
