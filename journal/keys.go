package journal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// A write's key is remembered under the first generation of each array that the write changes, with a digest of that
// array's part. So the key belongs to the whole write, unrelated arrays do not share keys, and a replaced array
// starts afresh. A write that changes no array has its key under generation zero.
const (
	maxKeySize         = 1024
	maxGivenDigestSize = 64
	digestSize         = 16
	generationSize     = 8
)

// A digest begins with a byte that says who made it. Format 1 stored none.
const (
	digestOfAnything byte = iota
	digestByOwner
	digestByWriter
)

// keyDigests works out the claim of a write with a key, as its frames come.
type keyDigests struct {
	key   string
	given map[string][]byte
	parts []*keyPart
	index map[uint64]*keyPart // by generation
	// others covers the ops that change no array.
	others hash.Hash
}

type keyPart struct {
	array    *api.ArrayRef
	appended *int64
	data     hash.Hash // nil until the array gets some
}

// newKeyDigests returns nil for a write without a key.
func newKeyDigests(first *api.WriteRequest) (*keyDigests, error) {
	if first.Key == "" {
		return nil, nil
	}
	if len(first.Key) > maxKeySize {
		return nil, tooMany("bytes in a write's key", len(first.Key), maxKeySize)
	}
	for path, digest := range first.KeyDigests {
		if len(digest) > maxGivenDigestSize {
			return nil, fault.Invalid.Errorf("the digest for %q has %d bytes, and the limit is %d", path, len(digest), maxGivenDigestSize)
		}
	}
	return &keyDigests{key: first.Key, given: first.KeyDigests, index: map[uint64]*keyPart{}, others: sha256.New()}, nil
}

func (d *keyDigests) part(array *api.ArrayRef) *keyPart {
	if d.index[array.Generation] == nil {
		d.parts = append(d.parts, &keyPart{array: array})
		d.index[array.Generation] = d.parts[len(d.parts)-1]
	}
	return d.index[array.Generation]
}

// add takes in checked steps. Their tiles' checksums stand for their data, which is not read again.
func (d *keyDigests) add(steps []*stored.Step) {
	for _, step := range steps {
		for _, target := range step.Op.GetAppend().GetTargets() {
			if part := d.part(target.Array); part.appended == nil {
				part.appended = &step.Op.GetAppend().Count
			}
		}
		digest := d.others
		if array := ArrayOf(step.Op); array != nil {
			part := d.part(array)
			if part.data == nil {
				part.data = sha256.New()
			}
			digest = part.data
		}
		_, _ = digest.Write(describeStep(step)) // It never fails.
	}
}

// describeStep returns what a step is meant to do, without what its writer knew about the store at the time.
func describeStep(step *stored.Step) (text []byte) {
	switch op := step.Op.Kind.(type) {
	case *api.Op_PutCells:
		box := op.PutCells.Selection
		text = fmt.Appendln(nil, "cells", box.GetStart(), box.GetCount(), box.GetStep(), op.PutCells.Appended, step.PointUnits)
		text = append(text, op.PutCells.Combine...)
	case *api.Op_PutChunk:
		text = fmt.Appendln(nil, "chunk", op.PutChunk.Key, op.PutChunk.Delete)
	case *api.Op_Resize:
		text = fmt.Appendln(nil, "resize", op.Resize.Shape)
	case *api.Op_PutDocument:
		text = append(fmt.Appendln(nil, "document", op.PutDocument.Key, len(op.PutDocument.Document)), op.PutDocument.Document...)
	case *api.Op_PutKey:
		text = fmt.Appendln(nil, "key", op.PutKey.Key)
	case *api.Op_DeleteKey:
		text = fmt.Appendln(nil, "delete key", op.DeleteKey.GetKey())
	case *api.Op_DeleteNode:
		text = fmt.Appendln(nil, "delete node", op.DeleteNode.GetPath())
	case *api.Op_Pyramid:
		text = fmt.Appendln(nil, "pyramid", op.Pyramid.Levels == nil, op.Pyramid.GetLevels(), op.Pyramid.Factor, op.Pyramid.Method)
	case *api.Op_Move:
		text = fmt.Appendf(nil, "move %q %q\n", op.Move.From, op.Move.To)
	case *api.Op_Drop:
		text = fmt.Appendf(nil, "drop %q %q %d %t %d\n", op.Drop.Group, op.Drop.Dimension, op.Drop.Start, op.Drop.Stop == nil, op.Drop.GetStop())
	}
	for i, size := range step.TileSizes {
		text = le.AppendUint32(le.AppendUint32(text, size), step.TileChecksums[i])
	}
	return text
}

// Key returns the claim of the frames so far, or nil if the write has no key.
func (f Framer) Key() *stored.KeyClaim {
	d := f.key
	if d == nil {
		return nil
	}
	claim, parts := &stored.KeyClaim{Key: d.key}, d.parts
	if len(parts) == 0 {
		parts = []*keyPart{{data: d.others}}
	}
	for _, part := range parts {
		digest := []byte{digestOfAnything}
		if given, ok := d.given[part.array.GetPath()]; len(given) > 0 {
			digest = append([]byte{digestByWriter}, given...)
		} else if !ok && part.data != nil {
			digest = part.data.Sum([]byte{digestByOwner})[:1+digestSize]
		}
		claim.Parts = append(claim.Parts, &stored.KeyClaim_Part{Array: part.array, Digest: digest, Appended: part.appended})
	}
	return claim
}

// claimOf returns the key of the write that a record ends, in either format, or nil.
func claimOf(record *stored.Record) *stored.KeyClaim {
	old := record.Format1Key
	if len(old) < generationSize {
		return record.Key
	}
	return &stored.KeyClaim{Key: string(old[generationSize:]), Parts: []*stored.KeyClaim_Part{{Array: &api.ArrayRef{Generation: le.Uint64(old)}}}}
}

// Keys holds the outcomes of writes with keys, as a version's table does.
type Keys map[string]*api.Outcome

// Add remembers some.
func (k Keys) Add(entries []*stored.WriteKey) {
	for _, entry := range entries {
		k[string(entry.Key)] = entry.Outcome
	}
}

// ScopedKey is a write's key, with the name under which each of its arrays remembers it.
type ScopedKey struct {
	claim *stored.KeyClaim
	names []string
	// shifted has, for each array that has ever been shifted, its generation, and otherwise zero.
	shifted []uint64
}

// ScopeKey scopes a key to the arrays as an editor has them, and reports whether it has them all.
func ScopeKey(editor *catalog.Editor, claim *stored.KeyClaim) (_ ScopedKey, known bool) {
	key, known := ScopedKey{claim: claim}, true
	for _, part := range claim.Parts {
		generation, shifted := part.Array.GetGeneration(), uint64(0)
		if generation != 0 {
			if array, err := editor.Identify(part.Array); err == nil {
				if generation = array.Identity(); generation != array.Generation {
					shifted = array.Generation
				}
			} else {
				known = false
			}
		}
		key.names = append(key.names, string(append(le.AppendUint64(nil, generation), claim.Key...)))
		key.shifted = append(key.shifted, shifted)
	}
	return key, known
}

// Entries returns what is to be remembered of the write, once it has an outcome.
func (k ScopedKey) Entries(outcome *api.Outcome) (entries []*stored.WriteKey) {
	for i, part := range k.claim.Parts {
		kept := &api.Outcome{Appended: outcome.Appended, Generations: outcome.Generations, KeyDigest: part.Digest, KeyGeneration: k.shifted[i]}
		entries = append(entries, &stored.WriteKey{Key: []byte(k.names[i]), Outcome: kept})
	}
	return entries
}

// Earlier returns the outcome of the write that this one repeats, or nil if it is new. If the earlier write
// had other data, that is a conflict. It looks in the recent keys, and then in a version.
func (k ScopedKey) Earlier(ctx context.Context, version *manifest.Snapshot, recent ...Keys) (*api.Outcome, error) {
	var earlier *api.Outcome
	var shifted bool
	var strangers []*stored.KeyClaim_Part // the arrays that do not know the key
	for i, part := range k.claim.Parts {
		switch known, err := findKey(ctx, k.names[i], version, recent); {
		case err != nil:
			return nil, err
		case known == nil:
			strangers = append(strangers, part)
		case !isRepeat(part, known):
			return nil, k.reused(part, "other data for")
		default:
			earlier, shifted = cmp.Or(earlier, known), shifted || known.KeyGeneration != k.shifted[i]
		}
	}
	if earlier == nil {
		return nil, nil
	}
	for _, part := range strangers {
		// Format 1 kept a key only under its first array. An array that was added to a dataset after an append
		// has that append's rows already. The data for any other array would be dropped.
		if len(earlier.KeyDigest) > 0 && (part.Appended == nil || len(earlier.Appended) == 0) {
			return nil, k.reused(part, "no data for")
		}
	}
	earlier = proto.CloneOf(earlier)
	earlier.Repeated, earlier.Shifted, earlier.KeyDigest, earlier.KeyGeneration = true, shifted, nil, 0
	return earlier, nil
}

func findKey(ctx context.Context, name string, version *manifest.Snapshot, recent []Keys) (*api.Outcome, error) {
	for _, keys := range recent {
		if known := keys[name]; known != nil {
			return known, nil
		}
	}
	return version.WriteKeyTable().Get(ctx, name)
}

func isRepeat(part *stored.KeyClaim_Part, known *api.Outcome) bool {
	if len(part.Digest) == 0 || len(known.KeyDigest) == 0 {
		return true
	}
	if part.Appended != nil && !slices.ContainsFunc(known.Appended, func(span *api.Span) bool { return span.Count == *part.Appended }) {
		return false
	}
	return part.Digest[0] == digestOfAnything || known.KeyDigest[0] == digestOfAnything || bytes.Equal(part.Digest, known.KeyDigest)
}

func (k ScopedKey) reused(part *stored.KeyClaim_Part, had string) error {
	what := "the store"
	if part.Array != nil {
		what = catalog.Describe(part.Array.Path)
	}
	return fault.Because(fault.KeyReused, fault.Details{"key": k.claim.Key, "array": part.Array.GetPath()},
		fault.Conflict.Errorf("the key %q belongs to an earlier write, which had %s %s", k.claim.Key, had, what))
}
