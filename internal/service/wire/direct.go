package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"path/filepath"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// On the owner's host, the calls that carry cells skip HTTP/2, which copies each byte four more
// times and costs Python ten times as much a call. They are the same calls with the same messages,
// one at a time on each connection to the direct socket. Numbers are little-endian.
//
//	frame:   kind u32 | head size u32 | data size u32 | head | data
//	client:  Token, then for each call: Method, Message... (and End, if the requests are a stream)
//	server:  End, then for each call: Message..., End
//
// A Message's head is the protobuf message without its data. The server's End holds an api.Outcome.
const (
	TokenFrame uint32 = iota + 1
	MethodFrame
	MessageFrame
	EndFrame

	frameHeader = 3 * 4
	// maxText bounds a token or a method's name, so that a stranger costs no memory.
	maxText      = 256
	directBuffer = 16 << 10
	// directWindow is asked of the kernel, which may give less. It saves switching between the two ends.
	directWindow = 1 << 20
)

var errFrame = fault.Invalid.Errorf("a malformed frame on the direct socket: use the client of journald's own release")

func tooLarge(limit int64) error {
	return fault.Invalid.Errorf("a message is past the limit of %d bytes: store the value in smaller chunks or keys", limit)
}

// DirectSocket returns the name of the direct socket that goes with an owner's gRPC socket.
func DirectSocket(socket string) string { return filepath.Join(filepath.Dir(socket), "direct") }

// IsDirect reports whether a method, by its full name, is served on the direct socket.
func IsDirect(method string) bool {
	return slices.Contains([]string{
		api.JournalService_Write_FullMethodName, api.JournalService_WriteStream_FullMethodName,
		api.JournalService_Read_FullMethodName, api.JournalService_Get_FullMethodName, api.JournalService_Describe_FullMethodName,
	}, method)
}

// Widen gives a connection to the direct socket room for a large message.
func Widen(conn net.Conn) {
	if socket, ok := conn.(*net.UnixConn); ok {
		_ = socket.SetWriteBuffer(directWindow) // it only affects speed
	}
}

// Pipe is one end of a connection to the direct socket. One goroutine may read while another writes.
// What is written waits for Flush.
type Pipe struct {
	// Expect may hold a frame back, before any memory is taken for it.
	Expect func(bytes int)

	in  *bufio.Reader
	out *bufio.Writer
}

// NewPipe returns a pipe over a connection, which stays the caller's to close.
func NewPipe(conn io.ReadWriter) *Pipe {
	return &Pipe{func(int) {}, bufio.NewReaderSize(conn, directBuffer), bufio.NewWriterSize(conn, directBuffer)}
}

// Flush sends what was written.
func (p *Pipe) Flush() error { return p.out.Flush() }

// write leaves errors to the buffer, which keeps the first and writes nothing after it.
func (p *Pipe) write(kind uint32, head, data []byte) error {
	le := binary.LittleEndian
	_, _ = p.out.Write(le.AppendUint32(le.AppendUint32(le.AppendUint32(p.out.AvailableBuffer(), kind), uint32(len(head))), uint32(len(data))))
	_, _ = p.out.Write(head)
	_, err := p.out.Write(data)
	return err
}

// WriteText writes a token or a method's name.
func (p *Pipe) WriteText(kind uint32, text string) error { return p.write(kind, []byte(text), nil) }

// WriteMessage writes a message or a [Loan], which it returns at once.
func (p *Pipe) WriteMessage(value any) error {
	loan, err := loanOf(value)
	if err != nil {
		return err
	}
	defer loan.Returned()
	head, data, err := marshalApart(loan.Message)
	if err != nil {
		return err
	}
	if len(head)+len(data) > MaxMessage {
		return tooLarge(MaxMessage)
	}
	return p.write(MessageFrame, head, data)
}

// WriteEnd ends this side of a call, with an error or nil, and flushes.
func (p *Pipe) WriteEnd(failure error) (err error) {
	var head []byte
	if failure != nil {
		head, err = proto.Marshal(api.OutcomeOf(failure))
	}
	return errors.Join(err, p.write(EndFrame, head, nil), p.Flush())
}

// next reads a frame up to its data. The head is pooled.
func (p *Pipe) next(limit int64) (kind uint32, head []byte, dataSize int, err error) {
	header, err := p.in.Peek(frameHeader)
	if err != nil {
		return 0, nil, 0, broken(err)
	}
	le := binary.LittleEndian
	kind, headSize, size := le.Uint32(header), int64(le.Uint32(header[4:])), int64(le.Uint32(header[8:]))
	if headSize+size > limit {
		return 0, nil, 0, tooLarge(limit)
	}
	if size > 0 && kind != MessageFrame {
		return 0, nil, 0, errFrame
	}
	_, _ = p.in.Discard(frameHeader)
	p.Expect(int(headSize + size))
	head, err = p.take(int(headSize))
	return kind, head, int(size), err
}

func (p *Pipe) take(size int) ([]byte, error) {
	data := pool.Get(size)
	if _, err := io.ReadFull(p.in, data); err != nil {
		Release(data)
		return nil, broken(err)
	}
	return data, nil
}

// broken does not wrap, since io.EOF would pass for the proper end of a stream.
func broken(cause error) error {
	return fault.Unavailable.Errorf("the connection broke: %s", cause.Error())
}

// ReadText reads a token or a method's name.
func (p *Pipe) ReadText(wanted uint32) (string, error) {
	kind, head, _, err := p.next(maxText)
	defer Release(head)
	if err == nil && kind != wanted {
		err = errFrame
	}
	return string(head), err
}

// ReadMessage reads the other side's next message. At its End it returns io.EOF, or else its error.
func (p *Pipe) ReadMessage(value any) error {
	kind, head, size, err := p.next(MaxMessage)
	if err != nil {
		return err
	}
	defer Release(head)
	if outcome := new(api.Outcome); kind == EndFrame && proto.Unmarshal(head, outcome) == nil {
		if outcome.Code == 0 {
			return io.EOF
		}
		return outcome.Err()
	}
	message, ok := value.(proto.Message)
	if !ok || kind != MessageFrame || proto.Unmarshal(head, message) != nil {
		return errFrame
	}
	if field := dataOf(message); field != nil {
		*field, err = p.take(size)
	} else if size > 0 {
		return errFrame
	}
	return err
}
