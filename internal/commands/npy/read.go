// Package npy reads and writes boxes of NumPy's .npy files, so that a file need not fit in memory.
// Cells are in C order and little-endian, whatever the file holds.
package npy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"

	npyio "codeberg.org/sbinet/npyio/npy"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// partSize is how much of a file is in memory at a time.
const partSize = 16 << 20

// Reader is an open .npy file.
type Reader struct {
	// Shape may be given more axes of length 1.
	Shape []int64
	Type  zarr.DataType

	file    *os.File
	offset  int64
	dtype   string // as Zarr format 2 spells it
	fortran bool
}

// Open opens a file, and checks that it has all its cells.
func Open(name string) (*Reader, error) {
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Invalid.Errorf("there is no file %s", name)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fault.Invalid.Errorf("%s is not a regular file, and a resend must be able to read it again", name)
	}
	r := &Reader{}
	if r.file, err = os.Open(name); err != nil {
		return nil, err
	}
	if err := r.readHeader(info.Size()); err != nil {
		return nil, errors.Join(fault.Invalid.Errorf("cannot read %s as a .npy file, such as numpy.save writes: %s", name, err.Error()), r.Close())
	}
	return r, nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

func (r *Reader) readHeader(size int64) (err error) {
	defer func() {
		if recover() != nil { // npyio trusts the header's syntax
			err = errors.New("its header is malformed")
		}
	}()
	parsed, err := npyio.NewReader(r.file)
	if err != nil {
		return err
	}
	if r.offset, err = r.file.Seek(0, io.SeekCurrent); err != nil {
		return err
	}
	header := parsed.Header.Descr
	for _, length := range header.Shape {
		if r.Shape = append(r.Shape, int64(length)); length < 0 {
			return errors.New("its shape is negative")
		}
	}
	r.dtype, r.fortran = strings.NewReplacer("'", `"`, "(", "[", ")", "]").Replace(header.Type), header.Fortran
	array, err := r.asChunk([]int64{1})
	if err != nil || array.Unreadable() != nil || array.Type.Size == 0 {
		return fmt.Errorf("its dtype %s is not supported", header.Type)
	}
	r.Type = array.Type
	if held := (size - r.offset) / int64(r.Type.Size); held < zarr.Cells(r.Shape) {
		return fmt.Errorf("it is cut short, after %d cells of shape %v", held, r.Shape)
	}
	return nil
}

// asChunk describes cells of the file as a Zarr chunk, since both have NumPy's types and orders.
func (r *Reader) asChunk(shape []int64) (*zarr.Array, error) {
	order := "C"
	if r.fortran {
		order = "F"
	}
	shape = append([]int64{}, shape...)
	document, err := json.Marshal(map[string]any{
		"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": json.RawMessage(r.dtype), "order": order,
		"fill_value": nil, "compressor": nil, "filters": nil,
	})
	if err != nil {
		return nil, err
	}
	return zarr.ParseArray(zarr.V2Array, document)
}

// stored turns a box into the file's order of axes, or back.
func (r *Reader) stored(box zarr.Region) zarr.Region {
	box = zarr.Box(slices.Clone(box.Start), slices.Clone(box.Count))
	if r.fortran {
		slices.Reverse(box.Start)
		slices.Reverse(box.Count)
	}
	return box
}

// Part is some of a file's cells, and their place in an array. Data lasts until the next part.
type Part struct {
	Region zarr.Region
	Data   []byte
}

// Parts yields the file's cells for an array in which they begin at origin, split along its grid of units.
func (r *Reader) Parts(origin, unit []int64) iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) {
		if zarr.Cells(r.Shape) == 0 {
			return
		}
		whole := r.stored(zarr.Box(origin, r.Shape))
		for tile := range whole.Split(zarr.RegularGrid(r.stored(zarr.Whole(unit)).Count), max(partSize/int64(r.Type.Size), 1)) {
			region := r.stored(tile.Region)
			block, err := r.Read(r.stored(tile.At))
			more := yield(Part{region, block.Data}, err)
			block.Release()
			if !more || err != nil {
				return
			}
		}
	}
}

// Read returns a box of the file's cells, in a block to release.
func (r *Reader) Read(box zarr.Region) (*zarr.Block, error) {
	block := zarr.NewBlock(box.Count, r.Type.Size)
	return block, r.read(r.stored(zarr.Whole(r.Shape)).Count, r.stored(box), block)
}

// read decodes a box, which like shape is in the file's order of axes.
func (r *Reader) read(shape []int64, box zarr.Region, dst *zarr.Block) error {
	raw := zarr.NewBlock(box.Count, r.Type.Size)
	defer raw.Release()
	if err := transfer(r.file.ReadAt, r.offset, shape, box, r.Type.Size, raw.Data); err != nil {
		return fault.KindOf(err).Errorf("cannot read %s: %s", r.file.Name(), err.Error())
	}
	array, err := r.asChunk(dst.Shape)
	if err != nil {
		return err
	}
	return array.Form(nil).Open(bytes.NewReader(raw.Data), int64(len(raw.Data))).ReadUnit(0, dst)
}

// transfer reads or writes a box of the cells that begin at an offset, run by run.
func transfer(move func([]byte, int64) (int, error), offset int64, shape []int64, box zarr.Region, itemSize int, cells []byte) (err error) {
	zarr.Runs(shape, box, func(first, count int) {
		if err == nil {
			_, err = move(cells[:count*itemSize], offset+int64(first*itemSize))
			cells = cells[count*itemSize:]
		}
	})
	return err
}
