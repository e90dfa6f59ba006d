package cloud

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// tuning are options that only tune fsspec's own client, with all that is nested in them. Users pass the
// same options to xarray and to us, so these are accepted. None changes where data goes or who can read it.
var tuning = []string{
	"asynchronous", "skip_instance_cache", "use_listings_cache", "listings_expiry_time", "cache_timeout", "cache_regions",
	"default_block_size", "block_size", "blocksize", "default_cache_type", "default_fill_cache", "max_concurrency",
	"config_kwargs.max_pool_connections", "config_kwargs.retries", "config_kwargs.connect_timeout", "config_kwargs.read_timeout",
}

// settings hands a connector the storage options, and refuses those that it never asks for.
// No error quotes a value, since that may be a secret.
type settings struct {
	scheme string
	values map[string]any // by dotted name
	known  []string
	err    error
}

func newSettings(scheme string, options storage.Options) *settings {
	s := &settings{scheme: scheme, values: map[string]any{}}
	// A trip through JSON gives every caller's maps and strings the same types.
	var plain map[string]any
	data, err := json.Marshal(options)
	if err != nil || json.Unmarshal(data, &plain) != nil {
		s.err = fault.Invalid.Errorf("storage options can hold only strings, numbers, booleans and maps")
	}
	s.flatten("", plain)
	return s
}

func (s *settings) flatten(prefix string, options map[string]any) {
	for name, value := range options {
		name = prefix + name
		nested, isMap := value.(map[string]any)
		switch {
		case value == nil, slices.ContainsFunc(tuning, func(t string) bool { return strings.HasPrefix(name+".", t+".") }):
		case isMap && name == "token": // Google's credentials
			data, _ := json.Marshal(nested)
			s.values[name] = string(data)
		case isMap:
			s.flatten(name+".", nested)
		default:
			s.values[name] = value
		}
	}
}

func (s *settings) refuse(name, want string) {
	s.err = errors.Join(s.err, fault.Invalid.Errorf("the storage option %q must be %s", name, want))
}

// text returns the value of the first of some synonyms that is given. A bool comes as "true" or "false".
func (s *settings) text(names ...string) string {
	s.known = append(s.known, names...)
	for _, name := range names {
		switch value := s.values[name].(type) {
		case nil:
		case string:
			return value
		case bool:
			return strconv.FormatBool(value)
		default:
			s.refuse(name, "a string or a boolean")
		}
	}
	return ""
}

func (s *settings) flag(name string, usual bool) bool {
	text := s.text(name)
	if text == "" {
		return usual
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		s.refuse(name, "true or false")
	}
	return value
}

func (s *settings) endpoint(names ...string) string {
	text := s.text(names...)
	if parsed, err := url.Parse(text); text != "" && (err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https") {
		s.refuse(names[0], "a URL such as https://host:9000, without credentials")
	}
	return strings.TrimSuffix(text, "/")
}

// check is called once the connector has asked for all that it knows.
func (s *settings) check() error {
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		if !slices.Contains(s.known, name) {
			return fault.Invalid.Errorf("%s:// stores have no storage option %q: they take %s", s.scheme, name, strings.Join(s.known, ", "))
		}
	}
	return s.err
}
