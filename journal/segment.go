package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	pool "github.com/libp2p/go-buffer-pool"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// A segment is a header and then frames. Numbers are little-endian, and all of this is frozen.
//
//	     0  magic | id u64 | previous id u64 | previous size u64 | checksum u32
//	   512  synced offset u64 | checksum u32     two copies, in sectors of their own and
//	  1024  synced offset u64 | checksum u32     written in turn, so a torn one does no harm
//	  4096  frame, frame, ...                    and then perhaps zeros
//
//	frame:  checksum u32 | record size u32 | payload size u32 | Record | payload
//
// A frame's checksum covers its segment's id, its offset, the two sizes and the Record, which holds
// the checksums of the payload's tiles. A bad frame below the synced offset is damage; any other is a torn tail.
const (
	segmentMagic  = "ZJLOG\r\n\x01"
	segmentSuffix = ".log"
	headerFields  = len(segmentMagic) + 3*8 + 4
	offsetSpacing = 512
	offsetSize    = 8 + 4
	headerSize    = 4096
	framePrefix   = 3 * 4
	maxRecordSize = 1 << 30
)

// usualHead is how much of a frame is read at first. Most records then take no second read.
const usualHead = 512

var le = binary.LittleEndian

// errBadFrame is bytes that are not a frame, as opposed to a failure to read them.
var errBadFrame = errors.New("bad frame")

// segmentHeader starts a segment. An id is the owner's epoch in the high half, and a count in the low.
type segmentHeader struct {
	id       uint64
	previous *stored.SegmentRef
	synced   int64
}

func segmentName(id uint64) string { return fmt.Sprintf("%016x%s", id, segmentSuffix) }

func parseSegmentName(name string) (uint64, bool) {
	id, err := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 16, 64)
	return id, err == nil && name == segmentName(id)
}

func encodeSyncedOffset(synced int64) []byte {
	return checksum.Seal(le.AppendUint64(nil, uint64(synced)))
}

func (h segmentHeader) encode() []byte {
	header := make([]byte, headerSize)
	fields := le.AppendUint64([]byte(segmentMagic), h.id)
	fields = le.AppendUint64(le.AppendUint64(fields, h.previous.GetId()), uint64(h.previous.GetSize()))
	copy(header, checksum.Seal(fields))
	copy(header[offsetSpacing:], encodeSyncedOffset(h.synced))
	copy(header[2*offsetSpacing:], encodeSyncedOffset(h.synced))
	return header
}

func readSegmentHeader(file io.ReaderAt, id uint64) (segmentHeader, error) {
	header := make([]byte, 2*offsetSpacing+offsetSize)
	if err := readFull(file, header, 0); err != nil {
		return segmentHeader{}, err
	}
	fields, intact := checksum.Unseal(header[:headerFields])
	fields, magic := bytes.CutPrefix(fields, []byte(segmentMagic))
	if !intact || !magic || le.Uint64(fields) != id {
		return segmentHeader{}, errBadFrame
	}
	h := segmentHeader{id: id, previous: &stored.SegmentRef{Id: le.Uint64(fields[8:]), Size: int64(le.Uint64(fields[16:]))}}
	for _, at := range []int{offsetSpacing, 2 * offsetSpacing} {
		if offset, intact := checksum.Unseal(header[at : at+offsetSize]); intact {
			h.synced = max(h.synced, int64(le.Uint64(offset)))
		}
	}
	if h.synced == 0 || h.previous.Id >= id {
		return segmentHeader{}, errBadFrame
	}
	return h, nil
}

// readFull returns errBadFrame for a file that ends too soon.
func readFull(file io.ReaderAt, into []byte, offset int64) error {
	n, err := file.ReadAt(into, offset)
	switch {
	case n == len(into):
		return nil
	case errors.Is(err, io.EOF):
		return errBadFrame
	}
	return err
}

// place is where a frame starts.
type place struct {
	segment uint64
	offset  int64
}

// frame is a record, and where it is.
type frame struct {
	place
	record       *stored.Record
	payload, end int64
}

func frameChecksum(at place, head []byte) uint32 {
	if isSpooled(at.segment) {
		at.segment = 0 // its writer does not know its number yet
	}
	return checksum.Update(checksum.Of(le.AppendUint64(le.AppendUint64(nil, at.segment), uint64(at.offset))), head[4:])
}

// encodeFrame returns the frame of a record, and its bytes up to the payload.
func encodeFrame(buffer []byte, at place, record *stored.Record, payloadSize int) (frame, []byte, error) {
	head, err := proto.MarshalOptions{}.MarshalAppend(append(buffer[:0], make([]byte, framePrefix)...), record)
	if err != nil {
		return frame{}, nil, err
	}
	if len(head) > maxRecordSize {
		return frame{}, nil, tooMany("bytes of metadata in one write", len(head), maxRecordSize)
	}
	le.PutUint32(head[4:], uint32(len(head)-framePrefix))
	le.PutUint32(head[8:], uint32(payloadSize))
	le.PutUint32(head, frameChecksum(at, head))
	payload := at.offset + int64(len(head))
	return frame{at, record, payload, payload + int64(payloadSize)}, head, nil
}

// readFrame reads the record of a frame that must end by limit.
func readFrame(file io.ReaderAt, at place, limit int64) (frame, error) {
	head := pool.Get(usualHead)
	defer func() { pool.Put(head) }()
	have, err := file.ReadAt(head, at.offset)
	if have < len(head) && !errors.Is(err, io.EOF) {
		return frame{}, err
	}
	if have < framePrefix {
		return frame{}, errBadFrame
	}
	recordSize := int64(le.Uint32(head[4:]))
	f := frame{place: at, record: &stored.Record{}, payload: at.offset + framePrefix + recordSize}
	if f.end = f.payload + int64(le.Uint32(head[8:])); f.end > limit || recordSize > maxRecordSize {
		return frame{}, errBadFrame
	}
	if size := framePrefix + int(recordSize); size <= have {
		head = head[:size]
	} else {
		pool.Put(head)
		head = pool.Get(size)
		if err := readFull(file, head, at.offset); err != nil {
			return frame{}, err
		}
	}
	if le.Uint32(head) != frameChecksum(at, head) || proto.Unmarshal(head[framePrefix:], f.record) != nil {
		return frame{}, errBadFrame
	}
	size := int64(0)
	for _, step := range f.record.Steps {
		if len(step.TileSizes) != len(step.TileChecksums) ||
			slices.ContainsFunc(step.EncodedTiles, func(tile *stored.EncodedTile) bool { return int(tile.Index) >= len(step.TileSizes) }) {
			return frame{}, errBadFrame
		}
		for _, tile := range step.TileSizes {
			size += int64(tile)
		}
	}
	if size != f.end-f.payload {
		return frame{}, errBadFrame
	}
	return f, nil
}

// checkPayload reads every tile of a frame.
func (f frame) checkPayload(file io.ReaderAt) error {
	payload := pool.Get(int(f.end - f.payload))
	defer pool.Put(payload)
	if err := readFull(file, payload, f.payload); err != nil {
		return err
	}
	rest := payload
	for _, step := range f.record.Steps {
		for i, size := range step.TileSizes {
			if checksum.Of(rest[:size]) != step.TileChecksums[i] {
				return errBadFrame
			}
			rest = rest[size:]
		}
	}
	return nil
}
