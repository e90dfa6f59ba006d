// Package zarr understands Zarr v2 and v3: documents, data types, chunk keys, regions, and the way
// from stored bytes to cells and back.
//
// Cells are always in C order and little-endian in memory, whatever the store holds. A stored chunk
// is a box of the array's [Grid], and its [Form] reads and writes it. It consists of units that are
// encoded on their own: one, or the innermost chunks of a shard. Memory follows the unit.
//
// An array whose codec, type or grid is unknown still parses, and [Array.Unreadable] says what is
// missing. Errors carry a kind from package fault; the caller adds the name of the key.
//
// The package touches no store. Its only file is the scratch space of [Form.Rewrite].
package zarr

// The names of metadata documents: the last part of their keys.
const (
	V3Document     = "zarr.json"
	V2Array        = ".zarray"
	V2Group        = ".zgroup"
	V2Attributes   = ".zattrs"
	V2Consolidated = ".zmetadata"
)

// Limits.
const (
	MaxDimensions   = 64        // as in NumPy
	MaxDocumentSize = 64 << 20  // bytes of one document
	maxUnitSize     = 1<<31 - 1 // decoded bytes of one unit
	maxShardUnits   = 1 << 24   // units in one shard

	maxAxisLength = 1 << 62 // leaves room to add a chunk's length to an offset
	maxItemSize   = 16 << 20
	maxJSONDepth  = 128
	maxCodecs     = 32 // in one list, and shards within shards
)
