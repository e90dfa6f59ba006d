package quickzstd

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/guarded"
	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/sample"
)

// TestLibzstdDecodesEveryFrame fuzzes the encoder, with guard pages around its input and around each
// buffer that the assembly touches. It runs for three seconds, for a minute with FULL=1, or for as
// long as ZJ_FUZZ_TIME says. The inputs are numbered, from ZJ_FUZZ_FIRST on.
func TestLibzstdDecodesEveryFrame(t *testing.T) {
	if len(guard{}) == 0 {
		rebuilt := exec.CommandContext(t.Context(), "go", "test", "-tags=guardpages", "-count=1", "-timeout=0", "-v", "-run=^"+t.Name()+"$")
		output, err := rebuilt.CombinedOutput()
		t.Logf("%s", output)
		require.NoError(t, err)
		return
	}
	const largest = 3 * window
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // it runs between inputs instead
	duration, first := fuzzSettings(t)
	encoders := placeEverywhere(t, func() *encoder { return newEncoder(fastestKernels()) })
	codes := placeEverywhere(t, sharedLengthCodes)
	portable, memory := newEncoder(portableKernels()), guarded.New(t, largest)
	generator, decoder := sample.NewGenerator(), startLibzstd(t)

	var frame, twin []byte
	var inputBytes int
	number := first
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		t.Logf("inputs %d to %d, of %d bytes; %d frames", first, number, inputBytes, decoder.checked)
	}()
	for start := time.Now(); time.Since(start) < duration || number == first; number++ {
		if number%4096 == 0 {
			runtime.GC()
		}
		r := rand.New(rand.NewPCG(number, 0))
		most := 4 * maxBlock
		if r.IntN(16) == 0 {
			most = largest
		}
		src := memory.Edge(sample.Length(r, most), r.IntN(4) > 0)
		generator.Fill(r, src)
		inputBytes += len(src)

		checksum, e, c := r.IntN(2) == 0, encoders[r.IntN(len(encoders))], codes[r.IntN(len(codes))]
		e.value.parse.codes = c.value
		twin = portable.appendFrame(twin[:0], src, checksum, false)
		frame = e.value.appendFrame(frame[:0], src, checksum, false)
		require.True(t, e.intact() && c.intact(), "input %d: a write strayed from its buffer", number)
		require.True(t, bytes.Equal(frame, twin), "input %d: the assembly and the portable code disagree", number)
		decoder.add(number, frame, src)

		// Which search suits the data is only an estimate, so each must hold on any.
		frame = appendHeader(frame[:0], len(src), false)
		if r.IntN(2) == 0 {
			decoder.add(number, e.value.appendCarefully(frame, src, r.IntN(2) == 0), src)
		} else if frame, ok := e.value.appendQuickly(frame, src); ok {
			decoder.add(number, frame, src)
		}
	}
	decoder.check()
}

func fuzzSettings(t *testing.T) (duration time.Duration, first uint64) {
	usual := "3s"
	if os.Getenv("FULL") != "" {
		usual = "1m"
	}
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("ZJ_FUZZ_TIME"), usual))
	require.NoError(t, err)
	first, err = strconv.ParseUint(cmp.Or(os.Getenv("ZJ_FUZZ_FIRST"), "0"), 10, 64)
	require.NoError(t, err)
	return duration, first
}

// libzstd has testdata/libzstd.py decode frames, a batch at a time.
type libzstd struct {
	t        *testing.T
	requests io.Writer
	answers  *bufio.Reader
	checked  int
	batch    []byte
	inputs   []uint64 // the number of each frame's input
}

func startLibzstd(t *testing.T) *libzstd {
	python := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("ZJ_PYTHON"), "../../../../.venv/bin/python"), "testdata/libzstd.py")
	python.Stderr = os.Stderr
	requests, err := python.StdinPipe()
	require.NoError(t, err)
	answers, err := python.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, python.Start())
	t.Cleanup(func() { _ = python.Wait() }) // the end of the test's context kills it
	return &libzstd{t: t, requests: requests, answers: bufio.NewReader(answers)}
}

func (l *libzstd) add(input uint64, frame, src []byte) {
	for _, data := range [][]byte{frame, src} {
		l.batch = append(binary.LittleEndian.AppendUint32(l.batch, uint32(len(data))), data...)
	}
	if l.inputs = append(l.inputs, input); len(l.batch) > 4<<20 {
		l.check()
	}
}

// check requires every frame of the batch to hold its input.
func (l *libzstd) check() {
	if len(l.inputs) == 0 {
		return
	}
	require.NoError(l.t, binary.Write(l.requests, binary.LittleEndian, uint32(len(l.inputs))))
	_, err := l.requests.Write(l.batch)
	require.NoError(l.t, err)
	answer, err := l.answers.ReadString('\n')
	require.NoError(l.t, err)
	require.Equal(l.t, "ok\n", answer, "the frames are of inputs %v", l.inputs)
	l.checked, l.batch, l.inputs = l.checked+len(l.inputs), l.batch[:0], l.inputs[:0]
}
