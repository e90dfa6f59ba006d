package manifest

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/storage"
)

// WriteMessage durably stores a message, with a checksum, under a key of the journal.
func (h *History) WriteMessage(ctx context.Context, key string, message proto.Message) error {
	return storeMessage(ctx, h.store.Replace, key, message)
}

// CreateMessage is [History.WriteMessage] by [storage.Store.Create].
func (h *History) CreateMessage(ctx context.Context, key string, message proto.Message) error {
	return storeMessage(ctx, h.store.Create, key, message)
}

func storeMessage(ctx context.Context, store func(context.Context, string, []byte, storage.Access) error, key string, message proto.Message) error {
	// The first byte keeps an empty message from looking like a truncated file.
	data, err := proto.MarshalOptions{}.MarshalAppend([]byte{0}, message)
	if err != nil {
		return err
	}
	return store(ctx, key, checksum.Seal(data), storage.Readers)
}

// ReadMessage reads what [History.WriteMessage] stored. If the key is absent, the error matches [io/fs.ErrNotExist].
func (h *History) ReadMessage(ctx context.Context, key string, message proto.Message) error {
	data, err := h.readSealed(ctx, key)
	if err == nil && (len(data) == 0 || proto.Unmarshal(data[1:], message) != nil) {
		return h.damaged(key, "holds no message")
	}
	return err
}
