// Package checksum is the CRC-32C that guards every stored byte.
package checksum

import (
	"encoding/binary"
	"hash/crc32"
)

var table = crc32.MakeTable(crc32.Castagnoli)

// Of returns the checksum of data.
func Of(data []byte) uint32 { return Update(0, data) }

// Update extends a checksum with more data.
func Update(sum uint32, data []byte) uint32 { return crc32.Update(sum, table, data) }

// Seal appends the checksum of data to it.
func Seal(data []byte) []byte { return binary.LittleEndian.AppendUint32(data, Of(data)) }

// Unseal returns what was sealed, and whether it is intact.
func Unseal(sealed []byte) ([]byte, bool) {
	end := len(sealed) - 4
	if end <= 0 {
		return nil, false
	}
	return sealed[:end], binary.LittleEndian.Uint32(sealed[end:]) == Of(sealed[:end])
}
