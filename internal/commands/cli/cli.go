// Package cli gives the commands their common behaviour: a version, signals, flags from the
// environment, errors of one line, exit codes and progress bars.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
)

// version is set by the linker in a release.
var version string

const environmentHelp = `
Environment:
  ZJ_SOME_FLAG sets --some-flag where the command line does not.
  ZJ_STORAGE_OPTIONS holds the JSON that --storage-options-file would.
`

// Main runs a command and exits. The first SIGINT or SIGTERM ends the command's context, and the
// second the process. If the command has a --json flag and it is set, an error is a line of JSON.
func Main(root *cobra.Command) {
	parallel.AddSpareThreads()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, root, os.Args[1:]))
}

func run(ctx context.Context, root *cobra.Command, args []string) int {
	root.Version = cmp.Or(version, moduleVersion())
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetUsageTemplate(root.UsageTemplate() + environmentHelp + exitHelp())
	root.SetArgs(args)
	root.PersistentFlags().String(storageFlag, "", "a JSON `file` with the settings and credentials of a store in a bucket")
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		if err := readEnvironment(command); err != nil {
			return err
		}
		return loadStorageOptions(command)
	}
	started := false
	beforeRun(root, func() { started = true })
	nameArguments(root)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !started {
		err = fault.Invalid.Errorf("%w (see `%s --help`)", err, command.CommandPath())
		// Parsing stops at the first mistake, which may come before --json.
		for _, arg := range args {
			if arg == "--json" {
				return report(root, err, true)
			}
		}
	}
	return report(root, err, WantsJSON(command))
}

// beforeRun hooks every command, because cobra does not tell a mistake in usage from a failure.
func beforeRun(command *cobra.Command, hook func()) {
	if inner := command.RunE; inner != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			hook()
			return inner(command, args)
		}
	}
	for _, child := range command.Commands() {
		beforeRun(child, hook)
	}
}

// nameArguments makes each command that gets too few or too many arguments say which ones it takes.
func nameArguments(command *cobra.Command) {
	if _, names, takesSome := strings.Cut(command.Use, " "); takesSome && command.Args != nil {
		check := command.Args
		command.Args = func(command *cobra.Command, args []string) error {
			if check(command, args) != nil {
				return fmt.Errorf("got %s, but takes %s", Count(len(args), "argument"), names)
			}
			return nil
		}
	}
	for _, child := range command.Commands() {
		nameArguments(child)
	}
}

func readEnvironment(command *cobra.Command) (err error) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		name := "ZJ_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		if value == "" || flag.Changed || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if bad := command.Flags().Set(flag.Name, value); bad != nil {
			err = fault.Invalid.Errorf("%s: %w", name, bad)
		}
	})
	return err
}

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
