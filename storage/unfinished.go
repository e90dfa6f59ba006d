package storage

import (
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// UnfinishedCopyKey is the key that a rechunk or an export keeps in its destination until that is whole.
const UnfinishedCopyKey = "UNFINISHED-COPY.json"

// CheckFinished fails if the names at the top of a store are those of an unfinished copy.
func CheckFinished(location string, names []string) error {
	if !slices.Contains(names, UnfinishedCopyKey) {
		return nil
	}
	return fault.Invalid.Errorf("%s is an unfinished copy: if the rechunk or export that makes it has stopped, run that again", location)
}
