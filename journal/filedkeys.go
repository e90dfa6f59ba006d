package journal

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// The keys of the writes that no version holds yet are in the index, so that millions of them take no memory.
// Their entries begin with a byte that no key of the store has, since that is UTF-8, and are pruned as pieces are.
const writeKeyPrefix = "\xff"

// fileKeys adds the keys of the writes that have some effects.
func (in *indexer) fileKeys(effects *stored.Effects) error {
	for _, entry := range effects.WriteKeys {
		outcome, err := proto.Marshal(entry.Outcome)
		if in.key = entryKey(in.key[:0], writeKeyPrefix+string(entry.Key), 0, effects.FirstSeq, 0); err == nil {
			err = errors.Join(in.batch.Set(in.key, outcome, nil), flushIfFull(in.batch))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachFiledKey visits, in order, the keys between two entries. A nil upper has no bound.
func eachFiledKey(from pebble.Reader, lower, upper []byte, visit func(name string, outcome *api.Outcome) error) error {
	entries, err := from.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	for valid := entries.First(); valid && err == nil; valid = entries.Next() {
		key, _, _ := parseEntryKey(entries.Key())
		outcome := &api.Outcome{}
		if err = proto.Unmarshal(entries.Value(), outcome); err == nil {
			err = visit(string(key[len(writeKeyPrefix):]), outcome)
		}
	}
	return errors.Join(err, entries.Close())
}

// filedKeys returns what the index has under a key's names.
func (x *index) filedKeys(key ScopedKey) (Keys, error) {
	found := Keys{}
	for _, name := range key.names {
		lower := []byte(writeKeyPrefix + name + "\x00")
		err := eachFiledKey(x.db, lower, append(bytes.Clone(lower), 1), func(name string, outcome *api.Outcome) error {
			found[name] = outcome
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
