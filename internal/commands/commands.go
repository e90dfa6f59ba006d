// Package commands makes one program of journald, compact and zj, so that a release holds their code once.
package commands

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/compact"
	_ "github.com/zarrjournal/zarrjournal/internal/commands/heapfloor" // It works by being initialized first.
	"github.com/zarrjournal/zarrjournal/internal/commands/journald"
	"github.com/zarrjournal/zarrjournal/internal/commands/zj"
)

var byName = map[string]func() *cobra.Command{"compact": compact.New, "journald": journald.New, "zj": zj.New}

// Main runs the command by whose name the program was called, and exits. Under any other name it runs the usual one.
func Main(usual string) {
	name := filepath.Base(os.Args[0])
	if byName[name] == nil {
		name = usual
	}
	// Linux would otherwise list the process under the name of the program's file. Other systems lack this file.
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0)
	cli.Main(byName[name]())
}
