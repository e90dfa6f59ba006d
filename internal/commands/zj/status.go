package zj

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
	"github.com/zarrjournal/zarrjournal/internal/owner"
)

// statusReport leaves out what only an owner knows, where the user may not be or reach one.
type statusReport struct {
	Location string `json:"location"`
	Journal  bool   `json:"journal"`
	// These two hide the fields of the same names below, which JSON would otherwise drop.
	Version   uint64 `json:"version"`
	Published uint64 `json:"published"`
	// Messages is the file in which a journald that nobody watches keeps, or last kept, its warnings and errors.
	Messages string `json:"journald_log,omitempty"`
	client.Summary
	*client.Status
}

func newStatus() *cobra.Command {
	return &cobra.Command{
		Use:               "status STORE",
		Short:             "Show what is waiting, and whether the plain view is complete",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completes(),
		RunE:              runStatus,
	}
}

func runStatus(command *cobra.Command, args []string) error {
	err := withHistory(command, args[0], func(ctx context.Context, history *client.History) (err error) {
		report := statusReport{Location: history.Location(), Journal: true, Messages: messagesOf(ctx, history.Location())}
		err = withStore(command, args[0], func(ctx context.Context, store *client.Store) error {
			status, err := store.Status(ctx)
			if store.IsOwner() {
				status.URL = "" // The page would end with this process.
			}
			if status.CompactionFailure != nil {
				status.CompactionError = cli.Advice.Add(status.CompactionFailure).Error()
			}
			report.Status = &status
			return err
		})
		if errors.Is(err, fault.Denied) {
			report.Status = nil
		} else if err != nil {
			return err
		}
		if report.Summary, err = history.Summary(ctx); err != nil {
			return err
		}
		report.Version, report.Published = report.Summary.Version, report.Summary.Published
		if report.Status != nil {
			report.Version, report.Published = report.Status.Version, report.Status.Published
		}
		return cli.Print(command, report, report.text())
	})
	if errors.Is(err, client.ErrNoJournal) {
		return cli.Print(command, map[string]any{"location": args[0], "journal": false, "complete": true}, cli.Line(err.Error()))
	}
	return err
}

// messagesOf returns the running owner's file of messages, as host:path if it is elsewhere, or else the last one here.
func messagesOf(ctx context.Context, location string) string {
	var record *owner.Record
	if files, err := cli.OpenStorage(ctx, location); err == nil {
		defer files.Close()
		record, _ = owner.Find(ctx, files) // Those who only read the store may not see the owner.
	}
	switch {
	case record == nil || record.Messages == "":
		return stores.LastMessages(location)
	case record.Local():
		return record.Messages
	}
	return record.Host + ":" + record.Messages
}

func (r statusReport) text() string {
	var text strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&text, "%-11s %s\n", name, cli.Line(fmt.Sprintf(format, args...)))
	}
	row("store", "%s", r.Location)
	row("version", "%d (%s)", r.Version, humanize.IBytes(r.Bytes))
	row("history", "%s, about %s more", cli.Count(r.Versions-1, "older version"), humanize.IBytes(r.HistoryBytes))
	if r.Status == nil {
		row("plain view", "holds version %d", r.Published)
		row("waiting", "unknown: that takes permission to write the store")
		return text.String()
	}
	if r.Complete {
		row("plain view", "complete")
	} else {
		row("plain view", "incomplete: holds version %d until the next compaction", r.Published)
	}
	row("waiting", "%s (%s)", cli.Count(r.WaitingWrites, "write"), humanize.IBytes(r.WaitingBytes))
	row("log", "%s", humanize.IBytes(r.LogBytes))
	for _, job := range r.Jobs {
		row("open job", "%s", jobText(job))
	}
	if len(r.Conflicts) > 0 {
		row("conflicts", "%s changed by another tool, such as %s: see `zj resolve`", cli.Count(len(r.Conflicts), "key"), r.Conflicts[0])
	}
	if r.CompactionError != "" {
		row("failed", "%s", r.CompactionError)
	}
	if r.Messages != "" {
		row("journald", "logs to %s", r.Messages)
	}
	if r.URL != "" {
		row("url", "%s", r.URL)
	}
	return text.String()
}
