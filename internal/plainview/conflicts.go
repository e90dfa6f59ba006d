package plainview

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// maxListedConflicts bounds a status. Resolving ends all of them.
const maxListedConflicts = 1000

// conflicts remembers what was found contested. It can all be found again from the store.
type conflicts struct {
	mu    sync.Mutex
	edits map[string]*storage.Info
	nodes map[string]bool
	// unpublished are the keys that were edited between a commit and its publishing.
	unpublished []string
}

// replace records what was found below some paths.
func (c *conflicts) replace(paths []string, found *Findings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.edits == nil {
		c.edits, c.nodes = map[string]*storage.Info{}, map[string]bool{}
	}
	for _, path := range paths {
		maps.DeleteFunc(c.edits, func(key string, _ *storage.Info) bool { return catalog.IsBelow(key, path) })
		maps.DeleteFunc(c.nodes, func(node string, _ bool) bool { return catalog.IsBelow(catalog.Prefix(node), path) })
	}
	for _, e := range found.contested {
		c.edits[e.key] = e.now
	}
	maps.Copy(c.nodes, found.nodes)
}

func (c *conflicts) setUnpublished(keys []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unpublished = keys
}

// knows reports whether a key is contested, and has not changed since that was found.
func (c *conflicts) knows(key string, now *storage.Info) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	then, ok := c.edits[key]
	return ok && (then == now || then != nil && now != nil && *then == *now)
}

// refuse fails if any key is below a contested node, where neither a read nor a write has one meaning.
func (c *conflicts) refuse(keys []string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		if path, ok := pathAbove(c.nodes, key); ok {
			return conflictError([]string{path + "/"})
		}
	}
	return nil
}

// keys lists the conflicts. A node is its path and a "/".
func (c *conflicts) keys() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := slices.Clone(c.unpublished)
	for path := range c.nodes {
		keys = append(keys, path+"/")
	}
	for key := range c.edits {
		if _, ok := pathAbove(c.nodes, key); !ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys[:min(len(keys), maxListedConflicts)]
}

func conflictError(keys []string) error {
	named := strings.Join(keys[:min(len(keys), 3)], ", ")
	switch {
	case slices.Contains(keys, "/"):
		named = "the whole store"
	case len(keys) > 3:
		named += fmt.Sprintf(" and %d more", len(keys)-3)
	}
	return fault.Because(fault.EditConflict, nil,
		fault.Conflict.Errorf("conflict: another tool changed or removed %s while writes were waiting for it, and both are kept", named))
}
