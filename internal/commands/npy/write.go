package npy

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	npyio "codeberg.org/sbinet/npyio/npy"
	"github.com/google/renameio/v2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Writer is a new .npy file, which takes its name only at Commit.
type Writer struct {
	file     *renameio.PendingFile
	offset   int64
	itemSize int
}

// Create begins a file. Call Discard in any case.
func Create(name string, dataType zarr.DataType, shape []int64) (*Writer, error) {
	header, err := makeHeader(dataType, shape)
	if err != nil {
		return nil, err
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	if info, err := os.Lstat(name); name == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, fault.Invalid.Errorf("%s is not a regular file, and cells do not arrive in order", name)
	}
	file, err := renameio.NewPendingFile(name,
		renameio.WithTempDir(filepath.Dir(name)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", name, err)
	}
	w := &Writer{file, int64(len(header)), dataType.Size}
	if _, err := file.Write(header); err != nil {
		w.Discard()
		return nil, err
	}
	return w, nil
}

// makeHeader is ours because npyio writes a header only together with a whole array in memory.
func makeHeader(dataType zarr.DataType, shape []int64) ([]byte, error) {
	if dataType.Size == 0 {
		return nil, fault.Unsupported.Errorf("a .npy file cannot hold %s cells, whose length varies: print them, with or without --json", dataType.Name)
	}
	documents, err := zarr.Spec{Format: 2, DataType: dataType.Name}.Documents()
	if err != nil {
		return nil, err
	}
	var described struct{ Dtype json.RawMessage }
	var dtype bytes.Buffer
	if err := json.Unmarshal(documents[zarr.V2Array], &described); err != nil {
		return nil, err
	}
	if err := json.Compact(&dtype, described.Dtype); err != nil {
		return nil, err
	}
	descr, axes := dtype.String(), ""
	if !strings.ContainsAny(descr, `'\`) {
		descr = strings.ReplaceAll(descr, `"`, "'")
	}
	for _, length := range shape {
		axes += fmt.Sprintf("%d, ", length)
	}
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': (%s), }", descr, strings.TrimSuffix(axes, " "))

	// Version 1 has a length of 16 bits and Latin-1; version 3 has 32 bits and UTF-8.
	const alignment = 64
	major, lengthSize := byte(1), 2
	if len(text) > math.MaxUint16-alignment || utf8.RuneCountInString(text) != len(text) {
		major, lengthSize = 3, 4
	}
	header := append(npyio.Magic[:len(npyio.Magic):len(npyio.Magic)], major, 0)
	text += strings.Repeat(" ", alignment-1-(len(header)+lengthSize+len(text))%alignment) + "\n"
	header = append(header, binary.LittleEndian.AppendUint32(nil, uint32(len(text)))[:lengthSize]...)
	return append(header, text...), nil
}

// WriteBox writes a box of the cells. Their shape may have more axes of length 1 than the file's.
func (w *Writer) WriteBox(shape []int64, box zarr.Region, cells []byte) error {
	return transfer(w.file.WriteAt, w.offset, shape, box, w.itemSize, cells)
}

// Commit syncs the file and gives it its name.
func (w *Writer) Commit() error { return w.file.CloseAtomicallyReplace() }

// Discard removes the file, unless it was committed.
func (w *Writer) Discard() { _ = w.file.Cleanup() }
