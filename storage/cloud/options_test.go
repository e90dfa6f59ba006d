//go:build cloud

package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/tests/testservers"
)

func openWith(t *testing.T, location string, options storage.Options) storage.Store {
	store, err := storage.OpenWith(t.Context(), location, options)
	require.NoError(t, err)
	return store
}

// withoutCredentials leaves the SDKs nothing to find, and still keeps them from every metadata service.
func withoutCredentials(t *testing.T) {
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AZURE_STORAGE_CONNECTION_STRING"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("STORAGE_EMULATOR_HOST", "127.0.0.1:1")
}

func (s server) optionsAlone(t *testing.T) {
	withoutCredentials(t)
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")
	key, secret, connection := s.Env["AWS_ACCESS_KEY_ID"], s.Env["AWS_SECRET_ACCESS_KEY"], s.Env["AZURE_STORAGE_CONNECTION_STRING"]
	field := func(name string) string {
		_, rest, _ := strings.Cut(connection, name+"=")
		return strings.Split(rest, ";")[0]
	}
	scheme, _, _ := strings.Cut(s.URL, ":")
	spellings := map[string][]storage.Options{
		"s3": {
			{"endpoint_url": s.Endpoint, "key": key, "secret": secret, "token": nil, "anon": false, "skip_instance_cache": true},
			{"client_kwargs": map[string]string{"endpoint_url": s.Endpoint, "aws_access_key_id": key, "aws_secret_access_key": secret}},
			{"client_kwargs.endpoint_url": s.Endpoint + "/", "key": key, "secret": secret, "anon": "false"},
		},
		"gs": {{"endpoint_url": s.Endpoint, "token": "anon"}, {"endpoint_url": s.Endpoint, "token": "an-access-token", "requester_pays": "payer"}},
		"azblob": {
			{"connection_string": connection},
			{"account_name": field("AccountName"), "account_key": field("AccountKey"), "account_host": field("BlobEndpoint")},
		},
	}[scheme]
	require.NotEmpty(t, spellings)
	for _, options := range spellings {
		store := storagetest.Start(t, openWith(t, s.NewLocation(), options))
		assert.Equal(t, "x", store.Text(store.Journal(), store.MustPut("x").Key))
	}
	if scheme == "s3" { // two stores of one process keep their credentials apart
		wrong := openWith(t, s.NewLocation(), storage.Options{"endpoint_url": s.Endpoint, "key": key, "secret": "not-the-secret"})
		err := wrong.Init(t.Context())
		require.ErrorIs(t, err, fault.Denied)
		assert.NotContains(t, err.Error(), "not-the-secret")
	}
}

func (s server) kms(t *testing.T) {
	open := func(t *testing.T) storage.Store {
		return openWith(t, s.NewLocation(), storage.Options{
			"s3_additional_kwargs": map[string]any{"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": testservers.KMSKey},
		})
	}
	store := storagetest.Start(t, open(t))
	first, second := store.MustPut("same"), store.MustPut("same")
	require.NotEqual(t, first.Alias, second.Alias, "the server gives the same bytes a new ETag")
	assert.Equal(t, first.Stamp, second.Stamp)
	storagetest.Run(t, open)
}

func (s server) publicBucket(t *testing.T) {
	writer := s.start(t)
	writer.MustPublish(writer.MustStage("1"), "u/0", "open data", nil)
	client, name := s.S3Client()
	_, err := client.PutBucketPolicy(t.Context(), &s3.PutBucketPolicyInput{Bucket: &name, Policy: new(fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::%s", "arn:aws:s3:::%[1]s/*"]}]}`, name))})
	require.NoError(t, err)
	defer func() {
		_, err := client.DeleteBucketPolicy(t.Context(), &s3.DeleteBucketPolicyInput{Bucket: &name})
		assert.NoError(t, err)
	}()

	asked := openWith(t, writer.Location(), storage.Options{"anon": true})
	withoutCredentials(t)
	for _, reader := range []storage.Store{asked, openAt(t, writer.Location())} {
		assert.Equal(t, "open data", writer.Text(reader.Plain(), "u/0"))
		assert.Equal(t, []string{"u/0"}, writer.Keys(reader.Plain(), ""))
		err := reader.Init(t.Context())
		assert.ErrorIs(t, err, fault.Denied)
		assert.ErrorContains(t, err, "no credentials")
	}
	_, err = storage.OpenWith(t.Context(), writer.Location(), storage.Options{"profile": "misspelt"})
	assert.ErrorIs(t, err, fault.Denied, "credentials that were asked for never give way to none")
}

func (s server) anotherRegion(t *testing.T) {
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/us-east-1/") {
			forward.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", "us-east-1")
		refuse(w, r, http.StatusMovedPermanently)
	})
	store := storagetest.Start(t, openWith(t, s.NewLocation(), storage.Options{"client_kwargs.region_name": "eu-west-1"}))
	assert.Equal(t, "x", store.Text(store.Journal(), store.MustPut("x").Key))
}

func (s server) profileAndPayer(t *testing.T) {
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		assert.Equal(t, "requester", r.Header.Get("X-Amz-Request-Payer"))
		forward.ServeHTTP(w, r)
	})
	withoutCredentials(t)
	t.Chdir(t.TempDir())
	profile := fmt.Sprintf("[lab]\naws_access_key_id = %s\naws_secret_access_key = %s\n", s.Env["AWS_ACCESS_KEY_ID"], s.Env["AWS_SECRET_ACCESS_KEY"])
	require.NoError(t, os.WriteFile("credentials", []byte(profile), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials")
	storagetest.Start(t, openWith(t, s.NewLocation(), storage.Options{"profile": "lab", "requester_pays": true})).MustPut("x")
}

// Google lists no hashes of objects under a customer-managed key.
func (s server) listingsWithoutHashes(t *testing.T) {
	hashes := regexp.MustCompile(`"md5Hash":"[^"]*",`)
	var hidden atomic.Bool
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !r.URL.Query().Has("prefix") {
			forward.ServeHTTP(w, r)
			return
		}
		listing := httptest.NewRecorder()
		forward.ServeHTTP(listing, r)
		hidden.CompareAndSwap(false, hashes.Match(listing.Body.Bytes()))
		_, _ = w.Write(hashes.ReplaceAll(listing.Body.Bytes(), nil))
	})
	storagetest.Run(t, s.open)
	require.True(t, hidden.Load())
}

func TestBadOptionsAreRefusedWithoutTheirValues(t *testing.T) {
	withoutCredentials(t)
	for name, bad := range map[string]struct {
		location string
		options  storage.Options
	}{
		`"secrett"`:                {"", storage.Options{"secrett": "hush"}},
		`"client_kwargs.regin"`:    {"", storage.Options{"client_kwargs": map[string]any{"regin": "hush"}}},
		`"anon" must be true`:      {"", storage.Options{"anon": "hush"}},
		`"endpoint_url" must be`:   {"", storage.Options{"endpoint_url": "http://me:hush@127.0.0.1:1"}},
		`together with "secret"`:   {"", storage.Options{"key": "hush"}},
		`"profile" must be`:        {"", storage.Options{"profile": []string{"hush"}}},
		`gs:// stores have no`:     {"gs://b/s", storage.Options{"secret": "hush"}},
		`azblob:// stores have no`: {"azblob://b/s", storage.Options{"secret": "hush"}},
		`is a folder`:              {t.TempDir(), storage.Options{"secret": "hush"}},
	} {
		_, err := storage.OpenWith(t.Context(), cmp.Or(bad.location, "s3://b/s"), bad.options)
		require.ErrorIs(t, err, fault.Invalid, name)
		assert.ErrorContains(t, err, name)
		assert.NotContains(t, err.Error(), "hush")
	}
	_, err := storage.OpenWith(t.Context(), "gs://b/s", storage.Options{"token": "no-such-file.json"})
	assert.True(t, errors.Is(err, fault.Denied) && !errors.Is(err, fs.ErrNotExist), err)
}

func TestOptionsPrintNoValues(t *testing.T) {
	options, err := storage.ParseOptions([]byte("\uFEFF{\"secret\": \"hush\"}\r\n"))
	require.NoError(t, err)
	require.Equal(t, "hush", options["secret"])
	var shown strings.Builder
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("opening", "options", options)
	_, err = storage.ParseOptions([]byte("{\n\"secret\": \"hush\",\n}\n"))
	require.ErrorContains(t, err, "line 3")
	_, err = storage.ParseOptions([]byte(`{"secret": hush}`))
	fmt.Fprintf(&shown, "%v %+v %#v %s %v", options, struct{ O storage.Options }{options}, options, options, err)
	assert.Contains(t, shown.String(), "secret")
	assert.NotContains(t, shown.String(), "hush")
}
