package codec

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkFiles is the Go side of bench/codecs.py, which names a folder of cases in ZJ_CODEC_CASES.
// Decoding is timed on what numcodecs stored, as well as on our own output.
func BenchmarkFiles(b *testing.B) {
	folder := os.Getenv("ZJ_CODEC_CASES")
	if folder == "" {
		b.Skip("run bench/codecs.py")
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(b, err)
		return data
	}
	var cases []peerCase
	require.NoError(b, json.Unmarshal(read("cases.json"), &cases))
	for i, each := range cases {
		name := strconv.Itoa(i)
		c, raw, theirs := open(b, string(each.Config), each.ItemSize), read(name+".raw"), read(name+".theirs")
		ours, room := encode(b, c, raw), make([]byte, 2*len(raw))
		run := func(step string, do func() ([]byte, error)) {
			b.Run(name+"/"+step, func(b *testing.B) {
				_, err := do() // fills the pools
				for b.Loop() {
					_, failed := do()
					err = cmp.Or(err, failed)
				}
				require.NoError(b, err)
				b.ReportMetric(float64(len(ours)), "stored")
			})
		}
		run("encode", func() ([]byte, error) { return c.Encode(room, raw) })
		run("ours", func() ([]byte, error) { return c.Decode(room[:0:len(raw)], ours, len(raw)) })
		run("theirs", func() ([]byte, error) { return c.Decode(room[:0:len(raw)], theirs, len(raw)) })
	}
}
