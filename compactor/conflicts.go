package compactor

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

// maxListedConflicts bounds a status. Resolving settles all of them.
const maxListedConflicts = 1000

// conflicts remembers what was found contested. It can all be found again from the store.
type conflicts struct {
	mu    sync.Mutex
	edits map[string]*storage.Info
	nodes map[string]bool
	// unpublished are the keys that were edited between a commit and its publishing.
	unpublished []string
}

// replace records the verdict on all below some paths.
func (k *conflicts) replace(paths []string, v *verdict) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.edits == nil {
		k.edits, k.nodes = map[string]*storage.Info{}, map[string]bool{}
	}
	for _, path := range paths {
		maps.DeleteFunc(k.edits, func(key string, _ *storage.Info) bool { return isBelow(key, path) })
		maps.DeleteFunc(k.nodes, func(node string, _ bool) bool { return isBelow(catalog.Prefix(node), path) })
	}
	for _, e := range v.contested {
		k.edits[e.key] = e.now
	}
	maps.Copy(k.nodes, v.nodes)
}

func (k *conflicts) setUnpublished(keys []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unpublished = keys
}

// knows reports whether a key is contested, and has not changed since that was found.
func (k *conflicts) knows(key string, now *storage.Info) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	then, ok := k.edits[key]
	return ok && (then == now || then != nil && now != nil && *then == *now)
}

// refuse fails if any key is below a contested node, where neither a read nor a write has one meaning.
func (k *conflicts) refuse(keys []string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, key := range keys {
		if path, ok := pathAbove(k.nodes, key); ok {
			return conflictError([]string{path + "/"})
		}
	}
	return nil
}

// keys lists the conflicts. A node is its path and a "/".
func (k *conflicts) keys() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys := slices.Clone(k.unpublished)
	for path := range k.nodes {
		keys = append(keys, path+"/")
	}
	for key := range k.edits {
		if _, ok := pathAbove(k.nodes, key); !ok {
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
	return fault.Conflict.Errorf("conflict: another tool changed or removed %s while writes were waiting for it; "+
		"both are kept until `zj resolve STORE --keep writes` applies those writes, or `--keep edits` drops them to start afresh", named)
}
