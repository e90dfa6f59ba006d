package journal

import (
	"sync"

	"github.com/zarrjournal/zarrjournal/proto/api"
)

// crowd tells whether there are at least as many busy writers as cores. If each of them then waits
// for the encoding of its own chunks, no core is left idle.
type crowd struct {
	mu sync.Mutex
	// latest are the sessions of the last few large writes, oldest first, and writes counts each one's.
	latest []string
	writes map[string]int
}

// joins counts a write, and reports whether it is large and one of a crowd.
func (c *crowd) joins(first *api.WriteRequest, cores int) bool {
	if len(first.Data) < smallestObject {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writes == nil {
		c.writes = map[string]int{}
	}
	c.latest = append(c.latest, string(first.Session))
	c.writes[string(first.Session)]++
	if oldest := c.latest[0]; len(c.latest) > 4*cores {
		if c.latest, c.writes[oldest] = c.latest[1:], c.writes[oldest]-1; c.writes[oldest] == 0 {
			delete(c.writes, oldest)
		}
	}
	return len(c.writes) >= cores
}
