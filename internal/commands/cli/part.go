package cli

import (
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
)

// ParsePart reads the value of a --part flag.
func ParsePart(text string) (part, parts uint64, _ error) {
	first, second, _ := strings.Cut(text, "/")
	part, partErr := strconv.ParseUint(first, 10, 32)
	parts, partsErr := strconv.ParseUint(second, 10, 32)
	if partErr != nil || partsErr != nil {
		return 0, 0, fault.Invalid.Errorf("--part %q is not I/N, such as 0/8", text)
	}
	return part, parts, nil
}
