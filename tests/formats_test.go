package tests_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Each format of the journal has an archive with two stores that every later release must open. They are in
// an archive because git keeps no times, modes, hard links or empty folders.

var zarrFormats = []int{2, 3}

func keptStore(folder string, zarrFormat int) string {
	return filepath.Join(folder, fmt.Sprintf("v%d.zarr", zarrFormat))
}

// eachKeptStore checks each store of an archive as it was made, and as a copy that has other stamps.
func eachKeptStore(t *testing.T, archive string, check func(t *testing.T, location string, zarrFormat int)) {
	for name, flags := range map[string]string{"with its times": "-xpozf", "without its times": "-xpomzf"} {
		folder := t.TempDir()
		succeeds(t, exec.Command("tar", flags, archive, "-C", folder))
		for _, zarrFormat := range zarrFormats {
			t.Run(fmt.Sprintf("v%d %s", zarrFormat, name), func(t *testing.T) { check(t, keptStore(folder, zarrFormat), zarrFormat) })
		}
	}
}

func readWhole[T client.Element](t *testing.T, in client.Scope, path string) []T {
	t.Helper()
	array := must(client.OpenArray[T](t.Context(), in, path))(t)
	return must(array.Read(t.Context(), zarr.Whole(array.Shape())))(t)
}

func cells(first, count int64) zarr.Region { return zarr.Box([]int64{first}, []int64{count}) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
