package web

import (
	"encoding/hex"
	"math"
	"strings"

	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/internal/service/web/decoding"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A sample's shade is one of these or, from lowestShade to 255, its place on the colour scale.
const (
	unwrittenShade = iota
	blankShade
	lowestShade
)

// scaleEnd is an end of a colour scale. It goes to the page and back as its stored cell, so that it loses no digit.
type scaleEnd struct {
	decoding.Value
	cell []byte
}

// parseEnds reads the ends of a scale that the reader has fixed. It returns nil for what does not fit the array.
func parseEnds(text string, decoder *decoding.Decoder, itemSize int) []scaleEnd {
	var ends []scaleEnd
	for digits := range strings.SplitSeq(text, ",") {
		cell, err := hex.DecodeString(digits)
		if err != nil || len(cell) != itemSize || decoder.Scale == decoding.ByIdentity {
			return nil
		}
		ends = append(ends, scaleEnd{decoder.Decode(cell), cell})
	}
	if len(ends) != 2 || ends[0].Blank || ends[1].Blank || ends[1].Above(ends[0].Value) < 0 {
		return nil
	}
	return ends
}

// shade returns the shade and the text of each sample, row by row, and the ends of the colour scale.
// Unless those are fixed, they are the least and the greatest value that somebody wrote.
func shade(decoder *decoding.Decoder, cells *zarr.Block, missing []bool, rows, columns heatmap.Side, fixed []scaleEnd) object {
	values, shades, texts := make([]scaleEnd, len(missing)), make([]byte, len(missing)), make([]string, len(missing))
	var least, most *scaleEnd
	for pixel := range values {
		index := pixel
		if rows.Axis > columns.Axis {
			index = pixel%columns.Pixels*rows.Pixels + pixel/columns.Pixels
		}
		if missing[index] {
			shades[pixel] = unwrittenShade
			continue
		}
		value, cell := &values[pixel], cells.Item(int64(index))
		*value = scaleEnd{decoder.Decode(cell), cell}
		if texts[pixel], shades[pixel] = value.Text, blankShade; value.Blank {
			continue
		}
		shades[pixel] = lowestShade
		if least == nil || value.Above(least.Value) < 0 {
			least = value
		}
		if most == nil || value.Above(most.Value) > 0 {
			most = value
		}
	}
	result := object{"shades": shades, "texts": texts, "range": []string{}, "endsFixed": fixed != nil}
	if fixed != nil {
		result["exceeds"] = least != nil && (least.Above(fixed[0].Value) < 0 || most.Above(fixed[1].Value) > 0)
		least, most = &fixed[0], &fixed[1]
	}
	if least == nil {
		return result
	}
	for pixel, value := range values {
		if above := value.Above(least.Value); shades[pixel] == lowestShade && above > 0 {
			shades[pixel] += byte(math.Round((255 - lowestShade) * min(above/most.Above(least.Value), 1)))
		}
	}
	result["range"] = []string{decoder.OnScale(least.Value), decoder.OnScale(most.Value)}
	if decoder.Scale != decoding.ByIdentity {
		result["ends"] = hex.EncodeToString(least.cell) + "," + hex.EncodeToString(most.cell)
	}
	return result
}
