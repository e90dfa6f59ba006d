package codec

import (
	"encoding/json"
	"fmt"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/shuffle"
)

// shuffleFilter is numcodecs' byte shuffle. Its value is the size of an element.
type shuffleFilter int

func newShuffle(config json.RawMessage) (Codec, error) {
	options := struct {
		v2ID
		Size integer `json:"elementsize"`
	}{Size: 4}
	err := parseOptions(config, &options)
	return shuffleFilter(max(options.Size, 1)), err
}

func (size shuffleFilter) checkLength(src []byte) error {
	if len(src)%int(size) != 0 {
		return fmt.Errorf("%d bytes are no multiple of the elementsize, %d", len(src), size)
	}
	return nil
}

func (size shuffleFilter) Encode(dst, src []byte) ([]byte, error) {
	if err := size.checkLength(src); err != nil {
		return nil, fault.Invalid.Errorf("cannot shuffle: %w", err)
	}
	dst = sized(dst, len(src))
	shuffle.Bytes(dst, src, int(size))
	return dst, nil
}

func (size shuffleFilter) Decode(dst, src []byte, limit int) ([]byte, error) {
	if err := size.checkLength(src); err != nil {
		return nil, damaged("shuffle", err)
	}
	if len(src) > limit {
		return nil, tooLong("shuffle", limit)
	}
	dst = sized(dst, len(src))
	shuffle.UndoBytes(dst, src, int(size))
	return dst, nil
}
