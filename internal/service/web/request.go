package web

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/web/dataset"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// object is an answer to the page. Its size is bounded, whatever the store holds.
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

// stampOf differs between views that may differ.
func stampOf(view *merge.View, seq uint64) string { return fmt.Sprint(view.Base.Version, ".", seq) }

// subject is the array that a request names, in the version that it names.
type subject struct {
	*dataset.Variable
	view  *merge.View
	stamp string
	// wholePyramid says that the request names the pyramid of which the array is the finest level.
	wholePyramid bool
}

// about answers requests that name an array.
func (s *site) about(result func(context.Context, *http.Request, subject) (object, error)) http.HandlerFunc {
	return answer(func(r *http.Request) (answered any, err error) {
		err = s.view(r.Context(), r.FormValue("version"), func(ctx context.Context, view *merge.View, seq uint64) error {
			variable, err := dataset.Open(view, r.FormValue("path"))
			if err == nil {
				answered, err = result(ctx, r, subject{variable, view, stampOf(view, seq), variable.Path != r.FormValue("path")})
			}
			return err
		})
		return answered, err
	})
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

// number reads a parameter that has a default.
func number(r *http.Request, name string, otherwise int64) (int64, error) {
	values, err := numbers[int64](r, name)
	if len(values) == 0 {
		return otherwise, err
	}
	return values[0], nil
}

// pictureSize reads how many pixels the page has room for, down and across, and keeps them within a limit.
func pictureSize(r *http.Request, limit int) ([2]int, error) {
	size, err := numbers[int](r, "size")
	switch {
	case err != nil || len(size) == 0:
		return [2]int{limit, limit}, err
	case len(size) != 2 || min(size[0], size[1]) < 1:
		return [2]int{}, fault.Invalid.Errorf("size: %v is not a height and a width", size)
	}
	return [2]int{min(size[0], limit), min(size[1], limit)}, nil
}
