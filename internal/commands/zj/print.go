package zj

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/x448/float16"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	maxPrintedCells = 4 << 20
	maxPrintedBytes = 256 << 20
)

// printCells prints a row to a line, with an empty line between planes; or nested lists of JSON.
func printCells(command *cobra.Command, tree *client.Tree, info client.Info, region zarr.Region, shape []int64) error {
	// Lists are printed even where they are empty.
	lists := zarr.Cells(shape[:slices.Index(append(slices.Clone(shape), 0), 0)])
	if lists > maxPrintedCells || lists*int64(info.ItemSize) > maxPrintedBytes {
		return fault.Invalid.Errorf("shape %v is too much to print: choose a --region, or save it with -o FILE.npy", shape)
	}
	block, err := readBlock(command.Context(), tree, info, region)
	if err != nil {
		return err
	}
	cells := make([]string, zarr.Cells(shape))
	for i := range cells {
		cells[i] = spellCell(info.DataType, block.Item(int64(i)))
	}
	if cli.WantsJSON(command) {
		return cli.Print(command, map[string]any{"shape": shape, "data_type": info.DataType, "values": json.RawMessage(nest(cells, shape))}, "")
	}
	if strings.HasPrefix(info.DataType, "float") || strings.HasPrefix(info.DataType, "complex") {
		for i, cell := range cells {
			cells[i] = strings.ReplaceAll(cell, `"`, "")
		}
	}
	return cli.Print(command, nil, tabulate(cells, shape))
}

func readBlock(ctx context.Context, tree *client.Tree, info client.Info, region zarr.Region) (*zarr.Block, error) {
	if info.ItemSize == 0 {
		items, err := readAs[[]byte](ctx, tree, info, region)
		return &zarr.Block{Items: items}, err
	}
	cells, err := readAs[client.Raw](ctx, tree, info, region)
	return &zarr.Block{ItemSize: info.ItemSize, Data: client.BytesOf(cells)}, err
}

func readAs[T client.Element](ctx context.Context, tree *client.Tree, info client.Info, region zarr.Region) ([]T, error) {
	array, err := openAs[T](ctx, tree, info)
	if err != nil {
		return nil, err
	}
	return array.Read(ctx, region)
}

// spellCell returns a cell as JSON. Times are counts of their unit, and other bytes are base64.
func spellCell(dataType string, cell []byte) string {
	if dataType == "string" {
		return quote(string(cell))
	}
	var padded [8]byte
	copy(padded[:], cell)
	word := binary.LittleEndian.Uint64(padded[:])
	switch family, _, _ := strings.Cut(dataType, "["); strings.TrimRight(family, "0123456789") {
	case "bool":
		return strconv.FormatBool(word != 0)
	case "uint":
		return strconv.FormatUint(word, 10)
	case "datetime", "timedelta":
		if int64(word) == math.MinInt64 {
			return `"NaT"`
		}
		fallthrough
	case "int":
		unused := 64 - 8*len(cell)
		return strconv.FormatInt(int64(word<<unused)>>unused, 10)
	case "float":
		return spellFloat(word, len(cell))
	case "complex":
		return "[" + spellCell("float", cell[:len(cell)/2]) + "," + spellCell("float", cell[len(cell)/2:]) + "]"
	case "S":
		return quote(string(bytes.TrimRight(cell, "\x00")))
	case "U":
		var text []rune
		for letter := range slices.Chunk(cell, 4) {
			text = append(text, rune(binary.LittleEndian.Uint32(letter)))
		}
		return quote(strings.TrimRight(string(text), "\x00"))
	}
	return quote(cell)
}

func spellFloat(word uint64, size int) string {
	value, bits := math.Float64frombits(word), 64
	switch size {
	case 2:
		value, bits = float64(float16.Frombits(uint16(word)).Float32()), 32
	case 4:
		value, bits = float64(math.Float32frombits(uint32(word))), 32
	}
	switch magnitude := math.Abs(value); {
	case math.IsNaN(value):
		return `"NaN"`
	case math.IsInf(value, 1):
		return `"Infinity"`
	case math.IsInf(value, -1):
		return `"-Infinity"`
	case magnitude >= 1 && magnitude < 1e16:
		return strconv.FormatFloat(value, 'f', -1, bits)
	}
	return strconv.FormatFloat(value, 'g', -1, bits)
}

func quote[T string | []byte](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // cannot fail for these types
	return strings.TrimSuffix(text.String(), "\n")
}

func nest(cells []string, shape []int64) string {
	if len(shape) == 0 {
		return cells[0]
	}
	items, size := make([]string, shape[0]), int(zarr.Cells(shape[1:]))
	for i := range items {
		items[i] = nest(cells[i*size:][:size], shape[1:])
	}
	return "[" + strings.Join(items, ",") + "]"
}

func tabulate(cells []string, shape []int64) string {
	const widestColumn = 24
	width := 0
	for _, cell := range cells {
		width = max(width, min(len(cell), widestColumn))
	}
	shape = append([]int64{1, 1}, shape...)
	row := int(shape[len(shape)-1])
	plane := row * int(shape[len(shape)-2])
	var text strings.Builder
	for i, cell := range cells {
		switch {
		case i == 0:
		case i%plane == 0:
			text.WriteString("\n\n")
		case i%row == 0:
			text.WriteByte('\n')
		default:
			text.WriteByte(' ')
		}
		text.WriteString(strings.Repeat(" ", max(width-len(cell), 0)) + cell)
	}
	return text.String()
}
