package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// v2ID is embedded in each codec's options, since a v2 configuration also holds the codec's id.
type v2ID struct {
	ID string `json:"id"`
}

// parseOptions fills in options, which holds the defaults. An unknown key could change the format.
func parseOptions(config json.RawMessage, options any) error {
	if len(config) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(config))
	decoder.DisallowUnknownFields()
	return decoder.Decode(options)
}

// parseLevel reads a configuration whose only option is a level, which defaults to 1.
func parseLevel(config json.RawMessage) (int, error) {
	options := struct {
		v2ID
		Level integer `json:"level"`
	}{Level: 1}
	err := parseOptions(config, &options)
	return int(options.Level), err
}

// integer is a whole number in any spelling that Zarr writers use: 1, 1.0, "1" (netCDF) or true.
// Null keeps the default.
type integer int

func (n *integer) UnmarshalJSON(text []byte) error {
	switch word := strings.Trim(string(text), `"`); word {
	case "null":
	case "false":
		*n = 0
	case "true":
		*n = 1
	default:
		value, err := strconv.ParseFloat(word, 64)
		if err != nil || value != math.Trunc(value) || math.Abs(value) > math.MaxInt32 {
			return fmt.Errorf("%.40s is not a 32-bit integer", text)
		}
		*n = integer(value)
	}
	return nil
}

// clamp brings an effort setting into range. Reading never depends on one, so none is refused.
func clamp(value, least, most int) int {
	return min(max(value, least), most)
}
