package manifest

import (
	"slices"
	"strconv"
	"strings"
)

// SpellVersions spells some versions' numbers as "1-3, 7".
func SpellVersions(numbers []uint64) string {
	var runs []string
	for rest := slices.Sorted(slices.Values(numbers)); len(rest) > 0; {
		length := 1
		for length < len(rest) && rest[length] == rest[0]+uint64(length) {
			length++
		}
		run := strconv.FormatUint(rest[0], 10)
		if length > 1 {
			run += "-" + strconv.FormatUint(rest[length-1], 10)
		}
		runs, rest = append(runs, run), rest[length:]
	}
	return strings.Join(runs, ", ")
}
