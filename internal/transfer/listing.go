package transfer

import (
	"bufio"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"math"
	"os"

	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

// listing is the keys of a store at one time. What a key means depends on documents that may be listed after it,
// and there may be millions, so the keys wait in a temporary file.
type listing struct {
	documents []storage.Info
	others    *os.File
	// digest covers the keys, sizes and stamps of both.
	digest string
}

func newListing(keys iter.Seq2[storage.Info, error]) (*listing, error) {
	others, err := scratch.File()
	if err != nil {
		return nil, err
	}
	l, buffer, digest := &listing{others: others}, bufio.NewWriter(others), sha256.New()
	encoder := gob.NewEncoder(buffer)
	for info, err := range keys {
		if addTo(digest, info); err == nil && manifest.IsDocument(info.Key) {
			l.documents = append(l.documents, info)
		} else if err == nil && info.Key != noteKey {
			err = encoder.Encode(info)
		}
		if err != nil {
			l.close()
			return nil, err
		}
	}
	if err := buffer.Flush(); err != nil {
		l.close()
		return nil, err
	}
	l.digest = spell(digest)
	return l, nil
}

// all yields the keys other than documents and the note.
func (l *listing) all() iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		decoder := gob.NewDecoder(io.NewSectionReader(l.others, 0, math.MaxInt64))
		for {
			var info storage.Info
			if err := decoder.Decode(&info); errors.Is(err, io.EOF) || !yield(info, err) || err != nil {
				return
			}
		}
	}
}

func (l *listing) close() { _ = l.others.Close() } // nothing in it is needed any more

func addTo(digest hash.Hash, info storage.Info) {
	_, _ = fmt.Fprintf(digest, "%s\x00%d\x00%s\x00", info.Key, info.Size, info.Stamp) // a hash takes every write
}

func spell(digest hash.Hash) string { return fmt.Sprintf("%.12x", digest.Sum(nil)) }
