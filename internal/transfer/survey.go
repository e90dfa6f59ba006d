package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"hash"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// survey is what the source holds, and what the copy will.
type survey struct {
	listing *listing
	// documents are the copy's.
	documents map[string][]byte
	arrays    map[string]*array // by path
	// sameKeys and sameBytes count what is copied as it is.
	sameKeys  int
	sameBytes int64
}

// array is an array of the source and of the copy.
type array struct {
	prefix   string
	from, to *zarr.Array
	// same says that the array's keys are copied as they are.
	same        bool
	fingerprint hash.Hash

	// Only an array that is not the same has these. stored are the source's chunks, and present the destination's.
	stored, present chunkSet
	// largest is the source's largest chunk.
	largest storage.Info
}

// chunkSet is the places of some chunks in the C order of their array. It is sorted once it is complete.
type chunkSet []int64

func (s chunkSet) has(chunk int64) bool {
	_, found := slices.BinarySearch(s, chunk)
	return found
}

// chunkNamed returns the place of the chunk that a key names, unless it names none, or one outside the array.
func chunkNamed(a *zarr.Array, key string) (chunk int64, ok bool) {
	coords, ok := a.ParseChunkKey(key)
	if !ok || len(coords) > 0 && zarr.Cells(a.Inside(coords)) == 0 {
		return 0, false
	}
	return zarr.Ravel(coords, a.Chunks.Count(a.Shape)), true
}

func surveyOf(ctx context.Context, source Source, conversion zarr.Conversion) (*survey, error) {
	listed, err := newListing(source.list(ctx))
	if err != nil {
		return nil, err
	}
	s := &survey{listing: listed, arrays: map[string]*array{}}
	documents, err := readDocuments(ctx, source, listed.documents)
	if err == nil {
		s.documents, err = conversion.Documents(documents)
	}
	if err == nil {
		s.findArrays(documents)
		err = s.sortKeys()
	}
	if err != nil {
		listed.close()
		return nil, err
	}
	return s, nil
}

func readDocuments(ctx context.Context, source Source, keys []storage.Info) (map[string][]byte, error) {
	var mu sync.Mutex
	documents := map[string][]byte{}
	return documents, parallel.Times(ctx, source.traits().Parallel, len(keys), func(ctx context.Context, i int) error {
		if keys[i].Size > zarr.MaxDocumentSize {
			return fault.Invalid.Errorf("%s has %d bytes, and the limit for metadata is %d", keys[i].Key, keys[i].Size, zarr.MaxDocumentSize)
		}
		data, err := source.document(ctx, keys[i].Key)
		mu.Lock()
		defer mu.Unlock()
		documents[keys[i].Key] = data
		return err
	})
}

// arrayIn returns the array at a path, and its document. Below a malformed document, keys are copied as they are.
func arrayIn(documents map[string][]byte, folder string) (*zarr.Array, []byte) {
	for _, name := range catalog.ArrayDocuments {
		if document, ok := documents[path.Join(folder, name)]; ok {
			parsed, _ := zarr.ParseArray(name, document)
			return parsed, document
		}
	}
	return nil, nil
}

func (s *survey) findArrays(documents map[string][]byte) {
	for key := range documents {
		folder, _ := catalog.Split(key)
		if s.arrays[folder] != nil {
			continue
		}
		from, before := arrayIn(documents, folder)
		if from == nil {
			continue
		}
		to, after := arrayIn(s.documents, folder)
		a := &array{prefix: catalog.Prefix(folder), from: from, to: to, same: bytes.Equal(before, after), fingerprint: sha256.New()}
		a.fingerprint.Write(slices.Concat(before, []byte{0}, after))
		s.arrays[folder] = a
	}
}

// ownerOf returns the innermost array that a key lies in, or nil.
func (s *survey) ownerOf(key string) (owner *array) {
	for folder := range catalog.Folders(key) {
		if a := s.arrays[folder]; a != nil {
			owner = a
		}
	}
	return owner
}

// copiedAsItIs reports whether a key of the source goes to the destination unchanged. If its array does so
// as a whole, it returns that too.
func (s *survey) copiedAsItIs(key string) (*array, bool) {
	owner := s.ownerOf(key)
	if owner == nil || owner.same {
		return owner, true
	}
	_, wasChunk := owner.from.ParseChunkKey(strings.TrimPrefix(key, owner.prefix))
	_, isChunk := owner.to.ParseChunkKey(strings.TrimPrefix(key, owner.prefix))
	return nil, !wasChunk && !isChunk
}

// sortKeys gives each key of the source to its array.
func (s *survey) sortKeys() error {
	for info, err := range s.listing.all() {
		if err != nil {
			return err
		}
		if _, isCopied := s.copiedAsItIs(info.Key); isCopied {
			s.sameKeys, s.sameBytes = s.sameKeys+1, s.sameBytes+info.Size
		}
		a := s.ownerOf(info.Key)
		if a == nil {
			continue
		}
		if addTo(a.fingerprint, info); a.same {
			continue
		}
		if chunk, ok := chunkNamed(a.from, strings.TrimPrefix(info.Key, a.prefix)); ok {
			if a.stored = append(a.stored, chunk); info.Size > a.largest.Size {
				a.largest = info
			}
		}
	}
	for _, a := range s.arrays {
		slices.Sort(a.stored)
	}
	return nil
}

func (s *survey) fingerprints() map[string]string {
	all := map[string]string{}
	for _, a := range s.arrays {
		all[a.prefix] = spell(a.fingerprint)
	}
	return all
}

// checkUnchanged fails if the source no longer has the keys that were surveyed, since the copy may then mix two states.
func (s *survey) checkUnchanged(ctx context.Context, source Source) error {
	if !source.canChange() {
		return nil
	}
	digest := sha256.New()
	for info, err := range source.list(ctx) {
		if err != nil {
			return err
		}
		addTo(digest, info)
	}
	if spell(digest) != s.listing.digest {
		return changed(source)
	}
	return nil
}
