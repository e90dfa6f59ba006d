package zj

import (
	"slices"
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// splitAxes splits a list with commas, which may be in brackets as Python prints it.
func splitAxes(text string) []string {
	text = strings.TrimSuffix(strings.Trim(text, "[]() "), ",")
	if text == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

// parseRegion reads NumPy's basic indexing, and also returns the result's shape, which lacks the
// axes that have a single index. Unlike NumPy, it refuses a slice that reaches past the array.
func parseRegion(text string, shape []int64) (region zarr.Region, result []int64, err error) {
	items := splitAxes(text)
	rest := len(items)
	if at := slices.Index(items, "..."); at >= 0 {
		items, rest = slices.Delete(items, at, at+1), at
	}
	if len(items) > len(shape) {
		return region, nil, fault.Invalid.Errorf("region %q has more axes than shape %v", text, shape)
	}
	items = slices.Insert(items, rest, slices.Repeat([]string{":"}, len(shape)-len(items))...)
	result = []int64{}
	for axis, item := range items {
		start, stop, step, ok := parseSlice(item, shape[axis])
		if !ok {
			return region, nil, fault.Invalid.Errorf("%q in region %q is not an index, or START:STOP:STEP with a positive step", item, text)
		}
		if min(start, stop) < 0 || max(start, stop) > shape[axis] {
			return region, nil, fault.OutOfBounds.Errorf("region %q is out of bounds for shape %v on axis %d", text, shape, axis)
		}
		var count int64
		if stop > start {
			count = (stop-start-1)/step + 1
		}
		region.Start, region.Count, region.Step = append(region.Start, start), append(region.Count, count), append(region.Step, step)
		if strings.Contains(item, ":") {
			result = append(result, count)
		}
	}
	return region, result, nil
}

func parseSlice(item string, length int64) (start, stop, step int64, ok bool) {
	parts, numbers := strings.Split(item, ":"), [3]int64{0, length, 1}
	if item == "" || len(parts) > len(numbers) {
		return 0, 0, 0, false
	}
	for i, part := range parts {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		number, err := strconv.ParseInt(part, 10, 64)
		if err != nil || i == 2 && number < 1 {
			return 0, 0, 0, false
		}
		if numbers[i] = number; number < 0 {
			numbers[i] += length
		}
	}
	if len(parts) == 1 {
		numbers[1] = numbers[0] + 1
	}
	return numbers[0], numbers[1], numbers[2], true
}
