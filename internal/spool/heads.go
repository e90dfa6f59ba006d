package spool

import (
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/storage"
)

// The owner needs the record of each frame. In a bucket that would be a request for each, so the cover of a long spool
// has copies of them. Those frames lie in a folder of their own, which the owner lists to see that none is lost.
const (
	framesBesideCover = 4
	maxHeadBytes      = 64 << 20
)

// heads holds the start of each such frame, up to its payload. It is safe for concurrent use.
type heads struct {
	mu     sync.Mutex
	byFile map[string][]byte
	bytes  int
}

// nextFrame returns the name of a spool's next file, if that is not its cover.
func (s *Spooler) nextFrame(p *spool) string {
	name := p.nextFile()
	if s.store.Traits().Medium == storage.InBucket && p.frames.Load() > framesBesideCover {
		return p.name + "/" + name
	}
	return name
}

func (h *heads) add(file string, head []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if strings.Contains(file, "/") && h.bytes+len(head) <= maxHeadBytes {
		if h.byFile == nil {
			h.byFile = map[string][]byte{}
		}
		h.byFile[file], h.bytes = head, h.bytes+len(head)
	}
}

// of leaves out the frames of writes that were refused.
func (h *heads) of(files []string) map[string][]byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	kept := map[string][]byte{}
	for _, file := range files {
		if head := h.byFile[file]; head != nil {
			kept[file] = head
		}
	}
	return kept
}
