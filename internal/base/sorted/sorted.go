// Package sorted combines sequences that are sorted by key, holding one item of each.
package sorted

import (
	"cmp"
	"iter"
)

// Pair is the items that two sequences have for one key.
type Pair[A, B any] struct {
	Key      string
	A        A
	B        B
	InA, InB bool
}

// Join yields every key of either sequence once. It ends after the first error.
func Join[A, B any](as iter.Seq2[A, error], keyA func(A) string, bs iter.Seq2[B, error], keyB func(B) string) iter.Seq2[Pair[A, B], error] {
	return func(yield func(Pair[A, B], error) bool) {
		nextA, stopA := iter.Pull2(as)
		defer stopA()
		nextB, stopB := iter.Pull2(bs)
		defer stopB()
		a, errA, moreA := nextA()
		b, errB, moreB := nextB()
		for moreA || moreB {
			var pair Pair[A, B]
			if err := cmp.Or(errA, errB); err != nil {
				yield(pair, err)
				return
			}
			pair.InA = moreA && (!moreB || keyA(a) <= keyB(b))
			pair.InB = moreB && (!moreA || keyB(b) <= keyA(a))
			if pair.InA {
				pair.Key, pair.A = keyA(a), a
				a, errA, moreA = nextA()
			}
			if pair.InB {
				pair.Key, pair.B = keyB(b), b
				b, errB, moreB = nextB()
			}
			if !yield(pair, nil) {
				return
			}
		}
	}
}

// Union yields every key of either sequence once.
func Union(as, bs iter.Seq2[string, error]) iter.Seq2[string, error] {
	itself := func(key string) string { return key }
	return func(yield func(string, error) bool) {
		for pair, err := range Join(as, itself, bs, itself) {
			if !yield(pair.Key, err) {
				return
			}
		}
	}
}
