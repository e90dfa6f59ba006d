package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strconv"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"
	gcs "google.golang.org/api/storage/v1"

	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

func connectGCS(ctx context.Context, name string, given *settings, transport *http.Transport) (bucket.Driver, error) {
	token, endpoint := given.text("token"), given.endpoint("endpoint_url")
	// As in gcsfs, requester_pays is a boolean or else the project that pays.
	project, payer := given.text("project"), given.text("requester_pays")
	if pays, err := strconv.ParseBool(payer); err == nil && !pays {
		payer = ""
	} else if err == nil {
		if payer = project; project == "" {
			given.refuse("requester_pays", `the name of a project, or come with "project"`)
		}
	}
	if given.flag("anon", false) {
		token = "anon"
	}
	if err := given.check(); err != nil {
		return nil, err
	}
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		endpoint, token = cmp.Or(endpoint, strings.TrimSuffix(emulator, "/")), cmp.Or(token, "anon")
	}
	client := &http.Client{Transport: asStored{billed{transport, payer}}}
	tokens, err := googleTokens(ctx, token)
	if err != nil {
		return nil, err
	}
	if tokens != nil {
		client.Transport = &oauth2.Transport{Base: client.Transport, Source: tokens}
	}
	options := []option.ClientOption{option.WithHTTPClient(client)}
	if endpoint != "" {
		options = append(options, option.WithEndpoint(endpoint+"/storage/v1/"))
	}
	service, err := gcs.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	return &gcsBucket{objects: service.Objects, name: name, unsigned: tokens == nil}, nil
}

// googleTokens understands gcsfs's "token": a keyword, credentials as JSON or in a file, or an access token.
// It returns nil for unsigned requests.
func googleTokens(ctx context.Context, token string) (oauth2.TokenSource, error) {
	const scope = gcs.CloudPlatformScope
	switch token {
	case "anon":
		return nil, nil
	case "cloud":
		return google.ComputeTokenSource("", scope), nil
	case "cache", "browser":
		return nil, errors.New(`only gcsfs can use the token "` + token + `": run gcloud auth application-default login, and leave the token out`)
	case "", "google_default":
		found, err := google.FindDefaultCredentials(ctx, scope)
		if err == nil {
			return found.TokenSource, nil
		}
		if token == "" && os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") == "" {
			err = nil
		}
		return nil, err
	}
	data := []byte(token)
	if !strings.HasPrefix(token, "{") {
		var err error
		if data, err = os.ReadFile(token); err != nil && strings.HasSuffix(token, ".json") {
			return nil, err
		} else if err != nil {
			return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), nil //nolint:nilerr // it names no file
		}
	}
	var file struct{ Type google.CredentialsType }
	if json.Unmarshal(data, &file) != nil {
		return nil, errors.New("the token's credentials are not JSON")
	}
	found, err := google.CredentialsFromJSONWithType(ctx, data, file.Type, scope)
	return valueOf(found).TokenSource, err
}

// billed names the project that pays for requests, if any.
type billed struct {
	http.RoundTripper
	project string
}

func (t billed) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.project != "" {
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set("userProject", t.project)
		request.URL.RawQuery = query.Encode()
	}
	return t.RoundTripper.RoundTrip(request)
}
