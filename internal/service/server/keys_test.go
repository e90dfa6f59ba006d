package server

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// clashingWrite draws on so few names that files, folders, arrays and chunks keep meeting.
func clashingWrite(t *testing.T, rng *rand.Rand) *api.WriteRequest {
	pick := func(options ...string) string { return options[rng.IntN(len(options))] }
	path := pick("x", "x", "x", "x/c", "x/y")
	key := path + pick("", "/c", "/0", "/c/0", "/c/0/z", "/0/z", "/y")
	switch rng.IntN(9) {
	case 0, 1:
		return writeOf([]byte("opaque"), putKey(key))
	case 2, 3:
		spec := bytesArray(4, 2)
		spec.Format = 2 + rng.IntN(2)
		return createArray(t, path, spec)
	case 4, 5:
		return writeOf([]byte{1}, putCells(path, box([]int64{rng.Int64N(4)}, []int64{1}), false))
	case 6:
		op := putDocument(path+"/"+pick(zarr.V3Document, zarr.V2Array, zarr.V2Consolidated), []byte(pick(string(groupDocument), "{")))
		op.GetPutDocument().Mode = api.PutDocument_MODE_OVERWRITE
		return writeOf(nil, op)
	case 7:
		return writeOf(nil, &api.Op{Kind: &api.Op_DeleteKey{DeleteKey: &api.DeleteKey{Key: pick(key, path+"/"+zarr.V3Document)}}})
	}
	return writeOf(nil, &api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{Path: path}}})
}

func TestWhateverKeysAreAcknowledgedReachThePlainView(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			s, rng := serve(t, Network{}), rand.New(rand.NewPCG(seed, 0))
			for range 3 {
				for range 8 {
					request := clashingWrite(t, rng)
					if err := s.write(request); err == nil {
						t.Log(request.Ops)
					} else {
						require.NotEqual(t, fault.Internal, fault.KindOf(err), "%v", err)
					}
				}
				listing, err := s.List(t.Context(), &api.ListRequest{})
				require.NoError(t, err)
				live, err := listing.Recv()
				require.NoError(t, err)
				require.NoError(t, s.compact())
				t.Log("compacted")

				var plain []string
				require.NoError(t, fs.WalkDir(os.DirFS(s.path), ".", func(key string, entry fs.DirEntry, err error) error {
					if err == nil && !entry.IsDir() {
						plain = append(plain, key)
					}
					return err
				}))
				require.ElementsMatch(t, live.Keys, plain)
			}
		})
	}
}
