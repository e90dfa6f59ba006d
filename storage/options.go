package storage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Options are the settings of one store in a bucket, under the names that fsspec's s3fs, gcsfs and adlfs
// give them, such as "endpoint_url", "key", "secret", "anon" and "profile". They override the environment.
//
// A value is a string, a bool (or "true" or "false"), or a nested map as in "client_kwargs". A name with
// dots, such as "client_kwargs.region_name", stands for the nesting. A name that the cloud lacks is refused.
//
// Options hold secrets, so printing or logging them shows only the names. Their JSON has the values.
type Options map[string]any

// ParseOptions reads options from a JSON object. Its errors never quote the input.
func ParseOptions(data []byte) (Options, error) {
	var options Options
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if err := json.Unmarshal(data, &options); err != nil {
		place := "" // The parser's own message could quote a secret.
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset > 0 {
			place = fmt.Sprintf(": the mistake shows in line %d", 1+bytes.Count(data[:syntax.Offset-1], []byte("\n")))
		}
		return nil, fault.Invalid.Errorf(`the storage options are not a JSON object, such as {"anon": true}%s`, place)
	}
	return options, nil
}

func (o Options) String() string { return fmt.Sprint("storage options ", slices.Sorted(maps.Keys(o))) }

// Format keeps the values out of every verb of package fmt.
func (o Options) Format(state fmt.State, _ rune) { _, _ = state.Write([]byte(o.String())) }

// LogValue keeps the values out of logs.
func (o Options) LogValue() slog.Value { return slog.StringValue(o.String()) }
