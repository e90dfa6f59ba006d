package heatmap

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"slices"
	"strings"
)

// looks says how each state shows. The colours differ in lightness too, and suit light and dark pages.
var looks = [...]struct {
	name   string
	colour color.NRGBA
	ansi   int
	letter byte
}{
	Unwritten: {"never written", color.NRGBA{0x80, 0x88, 0x98, 0x38}, 244, '.'},
	Partial:   {"partly written", color.NRGBA{0xe5, 0x48, 0x6b, 0xff}, 204, '!'},
	Waiting:   {"waiting", color.NRGBA{0xf5, 0xb8, 0x3d, 0xff}, 221, '+'},
	Compacted: {"compacted", color.NRGBA{0x2f, 0x7d, 0xd8, 0xff}, 32, '#'},
}

var legendOrder = []State{Compacted, Waiting, Partial, Unwritten}

// Key is an entry of a legend.
type Key struct {
	State State  `json:"state"`
	Name  string `json:"name"`
	// Colour is as CSS spells it.
	Colour string `json:"colour"`
}

// Legend explains the colours of [Map.PNG].
func Legend() (keys []Key) {
	for _, state := range legendOrder {
		c := looks[state].colour
		keys = append(keys, Key{state, looks[state].name, fmt.Sprintf("#%02x%02x%02x%02x", c.R, c.G, c.B, c.A)})
	}
	return keys
}

// PNG returns the map as an image, in which a pixel's index in the palette is its state.
func (m *Map) PNG() ([]byte, error) {
	picture := &image.Paletted{Pix: m.States, Stride: m.Columns.Pixels, Rect: image.Rect(0, 0, m.Columns.Pixels, m.Rows.Pixels)}
	for _, look := range looks {
		picture.Palette = append(picture.Palette, look.colour)
	}
	var data bytes.Buffer
	err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&data, picture)
	return data.Bytes(), err
}

// Text returns the map and its legend for a terminal, with one character for each pixel.
func (m *Map) Text(coloured bool) string {
	draw := func(state State) string {
		switch {
		case !coloured:
			return string(looks[state].letter)
		case state == Unwritten:
			return fmt.Sprintf("\x1b[38;5;%dm·\x1b[0m", looks[state].ansi)
		}
		return fmt.Sprintf("\x1b[38;5;%dm█\x1b[0m", looks[state].ansi)
	}
	var text strings.Builder
	for row := range slices.Chunk(m.States, m.Columns.Pixels) {
		text.WriteString("  ")
		for _, state := range row {
			text.WriteString(draw(state))
		}
		text.WriteString("\n")
	}
	for _, state := range legendOrder {
		text.WriteString("  " + draw(state) + " " + looks[state].name)
	}
	text.WriteString("\n")
	if m.Rows.Axis != NoAxis {
		fmt.Fprintf(&text, "  axis %d down, %d to a line; axis %d across, %d to a character\n", m.Rows.Axis, m.Rows.Step, m.Columns.Axis, m.Columns.Step)
	}
	return text.String()
}
