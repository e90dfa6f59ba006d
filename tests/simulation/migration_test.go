package simulation

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// unpackFormat1 returns a disk with one of the stores that the first release made.
func unpackFormat1(t *testing.T, store string) place {
	packed, err := os.ReadFile("../testdata/format1.tar.gz")
	require.NoError(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	disk, archive := simfs.New(simfs.Options{}), tar.NewReader(unzipped)
	var folders []string
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		rest, wanted := strings.CutPrefix(header.Name, "./"+store)
		switch name := path.Clean(location + rest); {
		case !wanted:
		case header.Typeflag == tar.TypeDir:
			require.NoError(t, disk.Mkdir(name, 0o755))
			folders = append(folders, name)
		case header.Typeflag == tar.TypeLink:
			require.NoError(t, disk.Link(location+strings.TrimPrefix(header.Linkname, "./"+store), name))
		default:
			file, err := disk.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o644)
			require.NoError(t, err)
			_, err = io.Copy(io.NewOffsetWriter(file, 0), archive)
			require.NoError(t, errors.Join(err, disk.SetModTime(name, header.ModTime), file.Sync(), file.Close()))
		}
	}
	for _, folder := range append(folders, "/") {
		require.NoError(t, disk.SyncDir(folder))
	}
	return place{disk: disk}
}

func cellsOfU(t *testing.T, view *merge.View) []int32 {
	described, err := view.Describe("u")
	require.NoError(t, err)
	cells := zarr.NewBlock(described.Shape, 4)
	require.NoError(t, view.ReadInto(ctx, &api.ArrayRef{Path: "u"}, selectionOf(zarr.Whole(cells.Shape)), cells))
	return valuesOf(cells)
}

// checkMigrated looks for the waiting writes, the spool, the open job and the tags that the stores were left with.
func checkMigrated(t *testing.T, p place) {
	r, err := start(p)
	require.NoError(t, err)
	defer r.kill()
	jobs := r.Journal().Jobs()
	require.Len(t, jobs, 1)
	for job, want := range map[uint64][]int32{0: {1, 20, 30, 41, 51, 61, 70, 80, 0, 0}, jobs[0].Id: {100, 20, 30, 41, 51, 61, 70, 80, 0, 0}} {
		view, err := r.Journal().JobView(ctx, job)
		require.NoError(t, err)
		require.Equal(t, want, cellsOfU(t, &view.View))
		view.Close()
	}
	_, err = r.Compact(ctx, &api.CompactRequest{LookForEdits: true}, nil)
	require.NoError(t, err)
	for version, want := range map[string][]int32{"adopted": {1, 2, 3, 4, 5, 6}, "first": {1, 20, 30, 4, 5, 6}, "4": {1, 20, 30, 41, 51, 61, 70, 80, 0, 0}} {
		number, err := r.History().Resolve(ctx, version)
		require.NoError(t, err)
		snapshot, err := r.History().Load(ctx, number)
		require.NoError(t, err)
		view, err := merge.Pin(ctx, snapshot)
		require.NoError(t, err)
		require.Equal(t, want, cellsOfU(t, view), version)
	}
	report, err := r.Verify(ctx)
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	require.True(t, r.Status().Complete)
	require.EqualValues(t, 4, r.Head().Version, "nothing was applied twice, or taken for an edit")
	format, err := manifest.ReadFormat(ctx, r.store)
	require.NoError(t, err)
	require.Equal(t, 2, format)
}

// The first owner of a journal of format 1 starts, compacts and collects. It is killed, or the power fails, at each operation.
func TestMigrationIsCutShortAtEveryOperation(t *testing.T) {
	for _, store := range []string{"v2.zarr", "v3.zarr"} {
		rng, points := rand.New(rand.NewPCG(1, 2)), 0
		for k, reached := 1, true; reached; k += stride() {
			victim := unpackFormat1(t, store)
			var once sync.Once
			var afterKill, afterPowerFailure place
			victim.setHook(func(count int) error {
				if count < k {
					return nil
				}
				once.Do(func() { afterKill, afterPowerFailure = victim.sameHost(), victim.crash(rng) })
				return simfs.ErrKilled
			})
			if r, err := start(victim); err == nil {
				if _, err = r.Compact(ctx, nil, nil); err == nil {
					_, _ = r.Collect(ctx, &api.CollectRequest{})
				}
				r.kill()
			}
			if reached = afterKill.disk != nil; reached {
				checkMigrated(t, afterKill)
				checkMigrated(t, afterPowerFailure)
				points++
			}
		}
		require.Greater(t, points, 40/stride())
		t.Logf("%d points", points)
	}
}
