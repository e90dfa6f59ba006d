package faults_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
)

const rowLength = 16

// row is the state of the model: the cells of one array.
type row [rowLength]int32

// stroke gives some cells a value that no other write has.
type stroke struct {
	start, count int
	value        int32
}

// history records when each write and read of a row began and returned.
type history struct {
	began      time.Time
	mutex      sync.Mutex
	operations []porcupine.Operation
}

func (h *history) now() int64 { return int64(time.Since(h.began)) }

func (h *history) add(operation porcupine.Operation) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.operations = append(h.operations, operation)
}

func (h *history) length() int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return len(h.operations)
}

// wrote records strokes that took effect together, between called and now.
func (h *history) wrote(called int64, strokes ...stroke) {
	h.add(porcupine.Operation{Call: called, Return: h.now(), Input: strokes})
}

func (h *history) read(called int64, cells []int32) {
	h.add(porcupine.Operation{Call: called, Return: h.now(), Output: slices.Clone(cells)})
}

var rowModel = porcupine.Model{
	Init: func() any { return row{} },
	Step: func(state, input, output any) (bool, any) {
		cells := state.(row)
		if seen, isRead := output.([]int32); isRead {
			return slices.Equal(seen, cells[:]), cells
		}
		for _, s := range input.([]stroke) {
			for i := range s.count {
				cells[s.start+i] = s.value
			}
		}
		return true, cells
	},
}

func (h *history) verdict() porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(rowModel, h.operations, patience)
}

// TestTheCheckerRejectsLostTornAndRepeatedWrites shows that a history can fail.
func TestTheCheckerRejectsLostTornAndRepeatedWrites(t *testing.T) {
	for name, seen := range map[string]row{"right": {1, 2, 2}, "lost": {1, 1}, "torn": {1, 2}, "repeated": {1, 1, 2}} {
		h := &history{operations: []porcupine.Operation{
			{Call: 1, Return: 2, Input: []stroke{{0, 2, 1}}},
			{Call: 3, Return: 4, Input: []stroke{{1, 2, 2}}},
			{Call: 5, Return: 6, Output: seen[:]},
		}}
		require.Equal(t, name == "right", h.verdict() == porcupine.Ok, name)
	}
}
