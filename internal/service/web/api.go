package web

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// What the page is sent is bounded, whatever the store holds.
const (
	shownArrays   = 500
	shownVersions = 50
	shownJobs     = 50
	shownHoles    = 4
	shownDocument = 256 << 10
	mapSide       = 512
)

type object = map[string]any

type viewReader = func(ctx context.Context, view *merge.View, seq uint64) error

// view runs read on a version or, if none is named, on every acknowledged write.
func (s *site) view(ctx context.Context, version string, read viewReader) error {
	if version == "" {
		return s.reader.Live(ctx, read)
	}
	view, _, err := s.pin(ctx, version)
	if err != nil {
		return err
	}
	return read(ctx, view, 0)
}

func (s *site) status(r *http.Request) (any, error) {
	writes, bytes := s.metrics.Written()
	status, jobs := s.reader.Status(), []object{}
	for _, job := range status.GetJobs()[:min(len(status.GetJobs()), shownJobs)] {
		jobs = append(jobs, object{"name": job.Name, "began": job.Began.AsTime(), "writes": job.Writes, "bytes": job.Bytes})
	}
	result := object{
		"location": s.reader.History().Store().Location(), "readOnly": status == nil, "now": time.Now().UnixMilli(),
		"writes": writes, "bytes": bytes, "complete": status.GetComplete(), "published": status.GetPublished(),
		"waitingWrites": status.GetWaitingWrites(), "waitingBytes": status.GetWaitingBytes(), "logBytes": status.GetLogBytes(),
		"jobs": jobs, "openJobs": len(status.GetJobs()), "conflicts": len(status.GetConflicts()), "failure": "",
	}
	if failure := status.GetCompactionFailure().Err(); failure != nil {
		result["failure"] = s.advise(failure).Error()
	}
	return result, s.reader.Live(r.Context(), func(_ context.Context, view *merge.View, seq uint64) error {
		result["version"], result["storedBytes"], result["stamp"] = view.Base.Version, view.Base.TotalBytes, stampOf(view, seq)
		return nil
	})
}

// stampOf differs between views that may differ.
func stampOf(view *merge.View, seq uint64) string { return fmt.Sprint(view.Base.Version, ".", seq) }

func (s *site) history(r *http.Request) (any, error) {
	tags, err := s.reader.History().Tags(r.Context())
	if err != nil {
		return nil, err
	}
	names := map[uint64][]string{}
	for name, version := range tags {
		names[version] = append(names[version], name)
	}
	latest, err := s.reader.Latest(r.Context())
	if err != nil {
		return nil, err
	}
	next := latest + 1
	if before, err := strconv.ParseUint(r.FormValue("before"), 10, 63); err == nil {
		next = min(next, before)
	}
	versions := []object{}
	for ; next > 0 && len(versions) < shownVersions; next-- {
		record, err := s.reader.History().Record(r.Context(), next-1)
		if err != nil {
			return nil, err
		}
		tagged := append([]string{}, slices.Sorted(slices.Values(names[record.Version]))...)
		versions = append(versions, object{
			"version": record.Version, "time": record.Time.AsTime(), "kind": record.Kind, "message": record.Message, "tags": tagged,
			"writes": record.Writes, "keys": record.ChangedKeys, "bytes": record.AddedBytes, "collected": record.Collected && len(tagged) == 0,
		})
	}
	return versions, nil
}

func (s *site) arrays(r *http.Request) (any, error) {
	filter, arrays, total := strings.ToLower(r.FormValue("filter")), []object{}, 0
	err := s.view(r.Context(), r.FormValue("version"), func(_ context.Context, view *merge.View, _ uint64) error {
		for document := range view.Catalog.Documents("", "") {
			path, _ := catalog.Split(document.Key)
			if document.Generation == 0 || !strings.Contains(strings.ToLower(path), filter) {
				continue
			}
			if total++; total > shownArrays {
				continue
			}
			listed := object{"path": path}
			if array, _ := document.Array(); array != nil { // choosing a malformed one shows what is wrong
				listed["shape"], listed["type"] = array.Shape, array.Type.Name
			}
			arrays = append(arrays, listed)
		}
		return nil
	})
	return object{"arrays": arrays, "total": total}, err
}

func (s *site) array(r *http.Request) (result any, err error) {
	err = s.view(r.Context(), r.FormValue("version"), func(_ context.Context, view *merge.View, _ uint64) error {
		array, err := view.Catalog.Resolve(&api.ArrayRef{Path: r.FormValue("path")})
		if err != nil {
			return err
		}
		// As text, since the page would round large numbers, and cannot parse NaN.
		documents := map[string]string{}
		for _, name := range []string{zarr.V3Document, zarr.V2Array, zarr.V2Attributes} {
			if data, found := view.Document(catalog.Prefix(array.Path) + name); found {
				documents[name] = string(data[:min(len(data), shownDocument)])
			}
		}
		result = object{
			"shape": append([]int64{}, array.Shape...), "chunks": array.Chunks.Largest(), "unit": array.Units.Largest(),
			"rectilinear": array.Chunks != nil && !array.Chunks.Regular(),
			"type":        array.Type.Name, "format": array.Format, "documents": documents,
		}
		return nil
	})
	return result, err
}

func (s *site) coverage(r *http.Request) (any, error) {
	axes, err := numbers[int](r, "axes")
	if err != nil {
		return nil, err
	}
	version, path := r.FormValue("version"), r.FormValue("path")
	survey, err := s.surveys.get(r.Context(), subject{version, path}, func(ctx context.Context, read viewReader) error {
		return s.view(ctx, version, read)
	})
	if err != nil {
		return nil, err
	}
	picture, err := survey.Draw(axes, mapSide, mapSide)
	if err != nil {
		return nil, err
	}
	holes := []string{}
	for _, box := range survey.Missing[:min(len(survey.Missing), shownHoles)] {
		holes = append(holes, box.String())
	}
	png, err := picture.PNG()
	return object{
		"stamp": survey.stamp, "age": int(time.Since(survey.taken).Seconds()),
		"shape": survey.Shape, "rows": picture.Rows, "columns": picture.Columns, "png": png,
		"legend": heatmap.Legend(), "counts": survey.Counts(), "holes": holes, "totalHoles": len(survey.Missing),
	}, err
}

// numbers reads a parameter such as "0,2".
func numbers[N int | int64](r *http.Request, name string) (values []N, _ error) {
	for field := range strings.FieldsFuncSeq(r.FormValue(name), func(c rune) bool { return c == ',' }) {
		value, err := strconv.ParseUint(field, 10, 63)
		if err != nil {
			return nil, fault.Invalid.Errorf("%s: %q is not a whole number", name, field)
		}
		values = append(values, N(value))
	}
	return values, nil
}
