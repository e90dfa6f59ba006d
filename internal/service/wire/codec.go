package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/proto/api"
)

const dataField = 15

// Codec is protobuf for gRPC, with a fast path for the data of a WriteRequest, ReadResponse or
// GetResponse. Data that is received is gathered once, into memory to give back with [Release].
// Data that is sent is not copied, and gRPC reads it after Send has returned: never change it
// again, or send a [Loan].
type Codec struct{}

// Loan is a message, for SendMsg, whose sender wants its data back.
type Loan struct {
	Message proto.Message
	// Returned is called once gRPC has finished with the data. If the connection breaks, it may never be.
	Returned func()
}

// Release gives back the data of a received message.
func Release(data []byte) { pool.Put(data) }

// Name is that of gRPC's own codec, since the bytes are the same.
func (Codec) Name() string { return "proto" }

func dataOf(message proto.Message) *[]byte {
	switch message := message.(type) {
	case *api.WriteRequest:
		return &message.Data
	case *api.ReadResponse:
		return &message.Data
	case *api.GetResponse:
		return &message.Data
	}
	return nil
}

func loanOf(value any) (Loan, error) {
	switch value := value.(type) {
	case Loan:
		return value, nil
	case *Loan:
		return *value, nil
	case proto.Message:
		return Loan{value, func() {}}, nil
	}
	return Loan{}, fmt.Errorf("cannot encode a %T", value)
}

// marshalApart encodes all of a message but its data.
func marshalApart(message proto.Message) (head, data []byte, err error) {
	if field := dataOf(message); field != nil {
		data, *field = *field, nil
		defer func() { *field = data }()
	}
	head, err = proto.Marshal(message)
	return head, data, err
}

// Marshal encodes a message or a [Loan]. Nobody else may use the message meanwhile.
func (Codec) Marshal(value any) (mem.BufferSlice, error) {
	loan, err := loanOf(value)
	if err != nil {
		return nil, err
	}
	if field := dataOf(loan.Message); field == nil || mem.IsBelowBufferPoolingThreshold(len(*field)) {
		defer loan.Returned()
		whole, err := proto.Marshal(loan.Message)
		return mem.BufferSlice{mem.SliceBuffer(whole)}, err
	}
	head, data, err := marshalApart(loan.Message)
	if err != nil {
		loan.Returned()
		return nil, err
	}
	head = protowire.AppendVarint(protowire.AppendTag(head, dataField, protowire.BytesType), uint64(len(data)))
	return mem.BufferSlice{mem.SliceBuffer(head), mem.NewBuffer(&data, lender(loan.Returned))}, nil
}

// lender poses as the pool of one buffer, to learn when gRPC frees it.
type lender func()

func (lender) Get(length int) *[]byte { return new(make([]byte, length)) }
func (l lender) Put(*[]byte)          { l() }

// Unmarshal decodes a message.
func (Codec) Unmarshal(encoded mem.BufferSlice, value any) error {
	message, ok := value.(proto.Message)
	if !ok {
		return fmt.Errorf("cannot decode a %T", value)
	}
	field := dataOf(message)
	if field == nil {
		return proto.Unmarshal(encoded.Materialize(), message)
	}
	s := splitter{from: encoded.Reader()}
	defer s.from.Close()
	var err error
	for err == nil && s.from.Remaining() > 0 {
		err = s.next()
	}
	if err == nil {
		err = proto.Unmarshal(s.rest, message)
	}
	if err != nil {
		Release(s.data)
		return fmt.Errorf("malformed message: %w", err)
	}
	*field = s.data
	return nil
}

// splitter parts a message's data from its other fields, whose checking it leaves to protobuf.
type splitter struct {
	from       *mem.Reader
	data, rest []byte
	groups     int // The depth in unknown groups, which may have a field 15 of their own.
}

func (s *splitter) next() error {
	tag, err := binary.ReadUvarint(s.from)
	if err != nil {
		return err
	}
	number, kind := protowire.DecodeTag(tag)
	var varint, size uint64
	if kind == protowire.VarintType || kind == protowire.BytesType {
		if varint, err = binary.ReadUvarint(s.from); err != nil {
			return err
		}
	}
	switch kind {
	case protowire.BytesType:
		size = varint
	case protowire.Fixed32Type:
		size = 4
	case protowire.Fixed64Type:
		size = 8
	case protowire.StartGroupType:
		s.groups++
	case protowire.EndGroupType:
		s.groups--
	}
	if size > uint64(s.from.Remaining()) {
		return io.ErrUnexpectedEOF
	}
	if number == dataField && kind == protowire.BytesType && s.groups == 0 {
		Release(s.data) // If a field is repeated, the last one counts.
		s.data = pool.Get(int(size))
		_, err = io.ReadFull(s.from, s.data)
		return err
	}
	s.rest = protowire.AppendVarint(s.rest, tag)
	if kind == protowire.VarintType || kind == protowire.BytesType {
		s.rest = protowire.AppendVarint(s.rest, varint)
	}
	at := len(s.rest)
	s.rest = slices.Grow(s.rest, int(size))[:at+int(size)]
	_, err = io.ReadFull(s.from, s.rest[at:])
	return err
}
