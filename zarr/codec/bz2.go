package codec

import (
	"bytes"
	"compress/bzip2"
	"encoding/json"

	bzip2writer "github.com/dsnet/compress/bzip2"
)

type bz2 struct{ level int }

func newBz2(config json.RawMessage) (Codec, error) {
	level, err := parseLevel(config)
	return bz2{clamp(level, bzip2writer.BestSpeed, bzip2writer.BestCompression)}, err
}

func (c bz2) Encode(dst, src []byte) ([]byte, error) {
	out := bytes.NewBuffer(dst[:0])
	w, err := bzip2writer.NewWriter(out, &bzip2writer.WriterConfig{Level: c.level})
	if err != nil {
		return nil, err
	}
	err = writeAll(w, src)
	return out.Bytes(), err
}

func (bz2) Decode(dst, src []byte, limit int) ([]byte, error) {
	return readAll("bz2", dst, bzip2.NewReader(bytes.NewReader(src)), limit)
}
