package client

import (
	"encoding/binary"
	"reflect"
	"unsafe"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Element is the Go type of an array's cells. A number or bool goes with the Zarr type of its name,
// string with "string", and []byte with any type of variable length.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | complex64 | complex128 | string | []byte | Raw
}

// Raw goes with any type of fixed size, such as float16 or a datetime. Each cell takes
// [Info.ItemSize] values: its bytes, little-endian.
type Raw byte

// RawOf returns bytes as Raw values, in the same memory.
func RawOf(data []byte) []Raw { return unsafe.Slice((*Raw)(unsafe.SliceData(data)), len(data)) }

// BytesOf is the inverse of [RawOf].
func BytesOf(cells []Raw) []byte { return unsafe.Slice((*byte)(unsafe.SliceData(cells)), len(cells)) }

// typeName returns the Zarr type that T stands for, or "" for Raw.
func typeName[T Element]() string {
	switch any(*new(T)).(type) {
	case Raw:
		return ""
	case []byte:
		return "bytes"
	}
	return reflect.TypeFor[T]().Name()
}

// checkElement returns an error unless cells of a type can be held in a T.
func checkElement[T Element](path string, layout *api.DescribeResponse) error {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return fault.Unsupported.Errorf("big-endian processors are not supported")
	}
	name := typeName[T]()
	if name == layout.DataType || name == "" && layout.ItemSize > 0 || name == "bytes" && layout.ItemSize == 0 {
		return nil
	}
	return fault.Invalid.Errorf("array %q holds %s, not %v", "/"+path, layout.DataType, reflect.TypeFor[T]())
}

// blockOf returns a block that shares the memory of values, which must fill its shape.
func blockOf[T Element](shape []int64, itemSize int, values []T) *zarr.Block {
	block := &zarr.Block{Shape: shape, ItemSize: itemSize}
	switch typed := any(values).(type) {
	case [][]byte:
		block.Items = typed
	case []string:
		block.Items = make([][]byte, len(typed))
		for i, text := range typed {
			block.Items[i] = unsafe.Slice(unsafe.StringData(text), len(text))
		}
	default:
		block.Data = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
	}
	return block
}

// takeItems gives values their own copies of the items that were read into their block.
func takeItems[T Element](values []T, block *zarr.Block) {
	switch typed := any(values).(type) {
	case [][]byte:
		for i, item := range block.Items {
			typed[i] = append([]byte{}, item...)
		}
	case []string:
		for i, item := range block.Items {
			typed[i] = string(item)
		}
	}
}

// wireSize returns how many bytes a region of a block takes in a message.
func wireSize(block *zarr.Block, region zarr.Region) int {
	if block.ItemSize > 0 {
		return int(zarr.Cells(region.Count)) * block.ItemSize
	}
	size := 0
	zarr.Runs(block.Shape, region, func(first, count int) {
		for _, item := range block.Items[first:][:count] {
			size += 4 + len(item)
		}
	})
	return size
}

// valuesOf returns the cells of a block in pooled memory, which is aligned for any type.
func valuesOf[T Element](block *zarr.Block) []T {
	if block.ItemSize > 0 {
		return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(block.Data))), len(block.Data)/int(unsafe.Sizeof(*new(T))))
	}
	values := make([]T, len(block.Items))
	takeItems(values, block)
	return values
}
