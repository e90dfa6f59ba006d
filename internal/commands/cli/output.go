package cli

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// WantsJSON reports whether the command has a --json flag that is set.
func WantsJSON(command *cobra.Command) bool {
	set, _ := command.Flags().GetBool("json")
	return set
}

// Print writes a result: as a line of JSON under --json, or else as text for a person.
func Print(command *cobra.Command, result any, text string) error {
	if WantsJSON(command) {
		encoder := json.NewEncoder(command.OutOrStdout())
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	_, err := io.WriteString(command.OutOrStdout(), text)
	return err
}

// Line makes one line of a text, and keeps its control characters from reaching a terminal.
func Line(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

// Lines spells each item as a [Line].
func Lines[T any](items []T, spell func(T) string) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(Line(spell(item)) + "\n")
	}
	return text.String()
}

// Count spells a number of things, such as "1,024 keys".
func Count[N int | int64 | uint64](n N, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), thing, "")
}

// Watched reports whether standard error is a terminal.
func Watched() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

// Progress is a bar on standard error. It shows only on a terminal, and only from the first Update.
type Progress struct {
	Label string
	bar   *progressbar.ProgressBar
}

// Update moves the bar.
func (p *Progress) Update(done, total uint64) {
	if total == 0 || !Watched() {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(int64(total), progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(p.Label), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(), progressbar.OptionFullWidth())
	}
	if p.bar.GetMax64() != int64(total) {
		p.bar.ChangeMax64(int64(total))
	}
	_ = p.bar.Set64(int64(min(done, total)))
}

// Clear removes the bar.
func (p *Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
