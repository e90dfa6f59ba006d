package web

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
)

const (
	shownVersions = 50
	shownTags     = 500
	// searchedVersions is how many messages one request reads. Tags and numbers are found at any age.
	searchedVersions = 1000
)

// history lists the versions before a number whose number, tags, kind or message match a search, newest first.
func (s *site) history(r *http.Request) (any, error) {
	tags, err := s.reader.History().Tags(r.Context())
	if err != nil {
		return nil, err
	}
	latest, err := s.reader.Latest(r.Context())
	if err != nil {
		return nil, err
	}
	before, err := number(r, "before", int64(latest)+1)
	if err != nil {
		return nil, err
	}
	wanted, next := newSearch(r.FormValue("find")), min(uint64(before), latest+1)
	names, named, newestTags := map[uint64][]string{}, map[uint64]bool{}, []object{}
	for _, name := range slices.SortedFunc(maps.Keys(tags), func(a, b string) int { return cmp.Or(cmp.Compare(tags[b], tags[a]), cmp.Compare(a, b)) }) {
		version := tags[name]
		names[version], named[version] = append(names[version], name), named[version] || wanted.matches(name)
		if len(newestTags) < shownTags {
			newestTags = append(newestTags, object{"name": name, "version": version})
		}
	}
	if version, err := strconv.ParseUint(r.FormValue("find"), 10, 63); err == nil {
		named[version] = true
	}

	versions, older := []object{}, next // the next request goes on before older
	for read := 0; next > 0 && len(versions) < shownVersions; read++ {
		if next--; read < searchedVersions {
			older = next
		} else if !named[next] {
			continue
		}
		record, err := s.reader.History().Record(r.Context(), next)
		if err != nil {
			return nil, err
		}
		if named[next] || wanted.matches(record.Kind+" "+record.Message) {
			versions = append(versions, object{
				"version": next, "time": record.Time.AsTime(), "kind": record.Kind, "message": record.Message, "tags": append([]string{}, names[next]...),
				"writes": record.Writes, "keys": record.ChangedKeys, "bytes": record.AddedBytes, "collected": record.Collected && len(names[next]) == 0,
			})
		}
	}
	return object{"versions": versions, "older": older, "tags": newestTags}, nil
}
