package simbucket_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
)

func onEachService(t *testing.T, test func(t *testing.T, options simbucket.Options)) {
	for name, options := range map[string]simbucket.Options{
		"S3": {}, "KMS": {NewETags: true}, "MinIO": {ConditionsOnPutAlone: true}, "real folders": {RealFolders: true},
		"all at once": {NewETags: true, ConditionsOnPutAlone: true, RealFolders: true},
	} {
		t.Run(name, func(t *testing.T) { test(t, options) })
	}
}

func TestConformanceWhileRequestsFail(t *testing.T) {
	onEachService(t, func(t *testing.T, options simbucket.Options) {
		for _, failures := range [][]error{{nil}, {nil, simbucket.ErrBusy, nil, simbucket.LostReply(simbucket.ErrBusy), nil, nil, nil}} {
			storagetest.Run(t, func(*testing.T) storage.Store {
				var count atomic.Int64
				b := simbucket.New(options)
				b.SetHook(func(simbucket.Request) error { return failures[int(count.Add(1))%len(failures)] })
				return b.Open("data.zarr")
			})
		}
	})
}

func TestALatePublishIsHeldBackByItsCondition(t *testing.T) {
	onEachService(t, func(t *testing.T, options simbucket.Options) {
		b := simbucket.New(options)
		view := b.View()
		old, successor := storagetest.Start(t, view.Open("s")), storagetest.Start(t, b.Open("s"))
		assert.Equal(t, options.ConditionsOnPutAlone, old.Traits().WeakConditions)
		publisher, late := old.MustStage("1"), old.MustPut("late").Key
		first := old.MustPublish(publisher, "replaced", "first", nil)

		var held []func()
		view.SetHook(func(request simbucket.Request) error {
			if request.Kind.Mutates() {
				return simbucket.Late(syscall.EIO, func(land func()) { held = append(held, land) })
			}
			return nil
		})
		require.Error(t, publisher.Publish(t.Context(), late, "replaced", &first))
		require.Error(t, publisher.Publish(t.Context(), late, "created", nil))
		require.Error(t, publisher.Publish(t.Context(), late, "untouched", nil))
		require.Len(t, held, 3)

		next := successor.MustStage("2")
		successor.MustPublish(next, "replaced", "successor", &first)
		successor.MustPublish(next, "created", "successor", nil)
		for _, land := range held {
			land()
		}
		for key, want := range map[string]string{"replaced": "successor", "created": "successor", "untouched": "late"} {
			assert.Equal(t, want, successor.Text(successor.Plain(), key), key)
		}
	})
}

func TestStampsSurviveCopiesAndAreKnownWithoutADownload(t *testing.T) {
	onEachService(t, func(t *testing.T, options simbucket.Options) {
		ctx, b := t.Context(), simbucket.New(options)
		s := storagetest.Start(t, b.Open("s"))
		publisher := s.MustStage("1")
		b.Write("s/adopted", []byte("theirs"))
		adopted, err := s.Plain().Stat(ctx, "adopted")
		require.NoError(t, err)
		require.NoError(t, s.Keep(ctx, adopted, "kept/1"))
		ours := s.MustPut("ours")
		require.NoError(t, errors.Join(publisher.Publish(ctx, "kept/1", "restored", nil), publisher.Publish(ctx, ours.Key, "ours", nil)))

		reader, want := b.View(), map[string]storage.Info{"adopted": adopted, "restored": adopted, "ours": ours}
		plain := reader.Open("s").Plain()
		for listed, err := range plain.List(ctx, "") {
			require.NoError(t, err)
			was := want[listed.Key]
			now, err := storage.Confirm(ctx, plain, listed, was.Size, was.Stamp)
			require.NoError(t, err)
			assert.True(t, now.Matches(was.Size, was.Stamp), listed.Key)
		}
		usage := reader.TakeUsage()
		assert.Zero(t, usage.BytesRead)
		assert.Equal(t, map[bool]int{false: 1, true: 3}[options.NewETags], usage.Total())

		b.Write("s/ours", []byte("edit"))
		now, err := s.Plain().Stat(ctx, "ours")
		require.NoError(t, err)
		assert.False(t, now.Matches(ours.Size, ours.Stamp))
	})
}

func TestReplacingAPlainKeyTakesOneCopy(t *testing.T) {
	b := simbucket.New(simbucket.Options{})
	s := storagetest.Start(t, b.Open("s"))
	publisher, next := s.MustStage("1"), s.MustPut("next")
	old := s.MustPublish(publisher, "c", "old", nil)
	b.TakeUsage()
	require.NoError(t, publisher.Publish(t.Context(), next.Key, "c", &old))
	assert.Equal(t, map[simbucket.Kind]int{simbucket.Head: 1, simbucket.Copy: 1}, b.TakeUsage().Requests, "and a look at the stage")
}

func TestEmptiedFoldersAreNeverChildren(t *testing.T) {
	for seed, keysInFolder := range []int{1, 30, 700} {
		rng, b := rand.New(rand.NewPCG(uint64(seed), 0)), simbucket.New(simbucket.Options{RealFolders: true})
		want, keys := []string{"file"}, []string{"file"}
		b.Write("s/file", nil)
		for folder := range 1 + 2500/keysInFolder {
			name := fmt.Sprint(folder)
			if rng.IntN(3) == 0 {
				b.Write("s/"+name+"/c/0", nil)
				b.RemoveAll("s/" + name)
				continue
			}
			want = append(want, name+"/")
			for key := range keysInFolder {
				keys = append(keys, fmt.Sprint(name, "/c/", key))
				b.Write("s/"+keys[len(keys)-1], nil)
			}
			if keysInFolder == 1 && folder == 300 {
				break
			}
		}
		s := storagetest.Subject{Store: b.Open("s"), T: t}
		children, err := s.Plain().Children(t.Context(), "")
		require.NoError(t, err)
		assert.Equal(t, slices.Sorted(slices.Values(want)), children)
		assert.Equal(t, slices.Sorted(slices.Values(keys)), s.Keys(s.Plain(), ""))
	}
}

func TestAListingTooLargeToSortComesInOrder(t *testing.T) {
	b, want := simbucket.New(simbucket.Options{RealFolders: true}), []string{"a-b/c", "a.b"}
	for i := range 2100 {
		want = append(want, fmt.Sprintf("a/%d/%04d", i/1500, i))
	}
	for _, key := range want {
		b.Write("s/"+key, nil)
	}
	s := storagetest.Subject{Store: b.Open("s"), T: t}
	assert.Equal(t, want, s.Keys(s.Plain(), ""))
}

func TestLinksNoCloudClient(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(imports), "storage/internal/bucket")
	assert.NotRegexp(t, "aws-sdk|azure-sdk|google.golang.org/api", string(imports))
}
