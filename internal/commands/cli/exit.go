package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// Scripts rely on these codes: add to them, but change none.
var exits = []struct {
	code    int
	kind    fault.Kind
	meaning string
}{
	{1, fault.Internal, "an I/O error or a bug"},
	{2, fault.Invalid, "bad usage or input"},
	{3, fault.NotFound, "no such store, array, version, tag or job; or cells are missing"},
	{4, fault.Exists, "another node, tag or owner is there"},
	{5, fault.OutOfBounds, "a region outside the array"},
	{6, fault.Conflict, "another writer or tool changed the same thing"},
	{7, fault.Stale, "the array was replaced or removed meanwhile"},
	{8, fault.Unsupported, "a codec, type or format that cannot be handled exactly"},
	{9, fault.Damaged, "a file is damaged or missing"},
	{10, fault.Denied, "no permission"},
	{11, fault.NoSpace, "no space"},
	{12, fault.Unavailable, "the journal's owner cannot be reached"},
	{13, fault.OutcomeUnknown, "a write may or may not have been applied"},
	{130, fault.Canceled, "interrupted"},
}

// ExitCode returns the code with which a command exits after an error of this kind.
func ExitCode(kind fault.Kind) int {
	for _, exit := range exits {
		if exit.kind == kind {
			return exit.code
		}
	}
	return 1
}

func exitHelp() string {
	var help strings.Builder
	help.WriteString("{{if not .HasParent}}\nExit codes:\n    0  success\n")
	for _, exit := range exits {
		fmt.Fprintf(&help, "  %3d  %s\n", exit.code, exit.meaning)
	}
	return help.String() + "{{end}}"
}

// failure is an error as --json prints it.
type failure struct {
	// Error is Cause with the commands' advice.
	Error   string        `json:"error"`
	Code    fault.Kind    `json:"code"`
	Cause   string        `json:"cause"`
	Reason  fault.Reason  `json:"reason,omitempty"`
	Details fault.Details `json:"details,omitempty"`
}

// report prints an error and returns its exit code.
func report(root *cobra.Command, err error, asJSON bool) int {
	printed := failure{Error: Advice.Add(err).Error(), Code: fault.KindOf(err), Cause: fault.Text(err)}
	printed.Reason, printed.Details = fault.ReasonOf(err)
	if asJSON {
		_ = json.NewEncoder(root.ErrOrStderr()).Encode(printed)
	} else {
		root.PrintErrf("%s: %s\n", root.Name(), Line(printed.Error))
	}
	return ExitCode(printed.Code)
}

// ReportedIn returns the error that a command with --json reported at the end of its output, or nil.
func ReportedIn(output []byte) error {
	output = bytes.TrimSpace(output)
	var printed failure
	if json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &printed) == nil {
		return (&api.Outcome{Code: uint32(printed.Code), Message: printed.Cause, Reason: string(printed.Reason), Details: printed.Details}).Err()
	}
	return nil
}
