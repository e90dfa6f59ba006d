package codec

import (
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
	read := func(pattern ...string) (files [][]byte) {
		paths, err := filepath.Glob(filepath.Join(folder, filepath.Join(pattern...)))
		require.NoError(b, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(b, err)
			files = append(files, data)
		}
		return files
	}
	var cases []peerCase
	require.NoError(b, json.Unmarshal(read("cases.json")[0], &cases))
	for number, each := range cases {
		name := strconv.Itoa(number)
		c, raw, theirs := open(b, string(each.Config), each.ItemSize), read(name, "*.raw"), read(name, "*.theirs")
		var ours [][]byte
		var room []byte
		stored := 0
		for i, chunk := range raw {
			ours, room = append(ours, encode(b, c, chunk)), sized(room, 2*len(chunk))
			stored += len(ours[i])
		}
		run := func(step string, do func(i int) ([]byte, error)) {
			b.Run(name+"/"+step, func(b *testing.B) {
				all := func() {
					for i := range raw {
						if _, err := do(i); err != nil {
							b.Fatal(err)
						}
					}
				}
				all() // fills the pools
				for b.Loop() {
					all()
				}
				b.ReportMetric(float64(stored), "stored")
			})
		}
		run("encode", func(i int) ([]byte, error) { return c.Encode(room, raw[i]) })
		for step, chunks := range map[string][][]byte{"ours": ours, "theirs": theirs} {
			run(step, func(i int) ([]byte, error) { return c.Decode(room[:0:len(raw[i])], chunks[i], len(raw[i])) })
		}
	}
}
