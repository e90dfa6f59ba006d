package manifest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

func TestWhatIsLearnedOutlastsOwnersAndCollections(t *testing.T) {
	rng, ctx := rand.New(rand.NewPCG(1, 0)), t.Context()
	history, _ := newHistory(t)
	objects, model := make([]*stored.Object, 2000), map[int]string{}
	for i := range objects {
		objects[i] = &stored.Object{Id: history.NewObjectID(), Size: 1, Stamp: "first"}
	}
	for epoch := uint64(2); epoch < 10; epoch++ {
		for range 500 {
			i := rng.IntN(len(objects))
			model[i] = fmt.Sprint(rng.Int())
			require.NoError(t, history.Learn(ctx, objects[i], &stored.Object{Size: 1, Stamp: model[i], Checksums: []uint32{uint32(i)}}))
		}
		require.NoError(t, history.SaveLearned(ctx))
		if epoch%3 == 0 {
			wanted := map[string]bool{}
			for i, object := range objects {
				if wanted[ObjectKey(object)] = rng.IntN(2) == 0; !wanted[ObjectKey(object)] {
					delete(model, i)
				}
			}
			require.NoError(t, history.PruneLearned(ctx, func(key string) bool { return wanted[key] }))
			needed, err := history.LearnedFiles(ctx)
			require.NoError(t, err)
			for file, err := range history.store.Journal().List(ctx, TablesFolder) {
				if require.NoError(t, err); !needed[file.Key] {
					require.NoError(t, history.store.Delete(ctx, file.Key))
				}
			}
		}
		history = asOwner(t, history.store, epoch)
		for i, object := range objects {
			stamp, learned := model[i]
			stamped, err := history.IsStamped(ctx, object, &storage.Info{Size: 1, Stamp: stamp})
			require.NoError(t, err)
			known, err := history.WithChecksums(ctx, object)
			require.NoError(t, err)
			require.Equal(t, []bool{learned, learned}, []bool{stamped, slices.Equal(known.Checksums, []uint32{uint32(i)})})
		}
	}
}

func TestDamageToWhatWasLearnedOnlyHasItLearnedAgain(t *testing.T) {
	for _, folder := range []string{learnedFolder, TablesFolder} {
		history, _ := newHistory(t)
		ctx, object := t.Context(), &stored.Object{Id: history.NewObjectID(), Size: 1}
		learn := func() {
			require.NoError(t, history.Learn(ctx, object, &stored.Object{Stamp: "new"}))
			require.NoError(t, history.SaveLearned(ctx))
		}
		isKnown := func(epoch uint64) bool {
			history = asOwner(t, history.store, epoch)
			stamped, err := history.IsStamped(ctx, object, &storage.Info{Size: 1, Stamp: "new"})
			require.NoError(t, err)
			return stamped
		}
		learn()
		for file, err := range history.store.Journal().List(ctx, folder) {
			require.NoError(t, cmp.Or(err, history.store.Replace(ctx, file.Key, []byte("damage"), storage.Readers)))
		}
		require.False(t, isKnown(2))
		learn()
		require.True(t, isKnown(3))
	}
}
