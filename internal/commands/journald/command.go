// Package journald is the command that owns a Zarr store's journal and serves it to writers and readers.
package journald

import (
	"crypto/tls"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	_ "github.com/zarrjournal/zarrjournal/storage/cloud" // s3://, gs:// and azblob:// stores
)

type options struct {
	server.Options
	maxJournalSize           string
	http                     httpOptions
	logLevel, logFormat      string
	linger, wait             time.Duration
	level                    slog.Level
	onDemand, rejoin         bool
	standby                  bool
	readOnly, private, spool bool
	json                     bool
}

// New returns the command.
func New() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "journald STORE",
		Short: "Serve a Zarr store's journal",
		Long: "Serve a Zarr store's journal: make writes durable, answer reads, and compact when idle and before a\n" +
			"clean exit. A store that does not exist is created, and one without a journal is adopted as version 0.\n" +
			"Clients find the address and the token through the store. `zj status` prints the URL of the live page.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := o.complete(command); err != nil {
				return err
			}
			return run(command.Context(), args[0], o)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.Listen, "listen", "", "listen on this TCP `address`, with TLS beyond loopback, or \"off\" (default: on any free port, once another host asks)")
	flags.StringVar(&o.Advertise, "advertise", "", "the `host` name or address that other hosts reach this one by (default: its name and addresses)")
	flags.StringVar(&o.CertificateFile, "tls-cert", "", "a PEM `file` with the certificate to use instead of a generated one")
	flags.StringVar(&o.KeyFile, "tls-key", "", "a PEM `file` with that certificate's key")
	flags.StringVar(&o.http.address, "http", defaultHTTP, "serve versions, the page and metrics at this TCP `address`, or \"off\"")
	flags.StringSliceVar(&o.http.hosts, "http-host", nil, "also answer HTTP requests for these host `names`, such as a proxy's")
	flags.StringVar(&o.http.secretFile, "http-secret-file", "", "derive the URL's secret from this `file`, so that it outlasts a restart")
	flags.BoolVar(&o.http.profiles, "pprof", false, "serve Go's profiles at URL/debug/pprof/")
	flags.DurationVar(&o.IdleCompaction, "compact-after", 5*time.Second, "compact after this long without writes; 0 for never")
	flags.StringVar(&o.maxJournalSize, "max-journal-size", "", "hold writers back, and compact, when the log reaches this `size`, such as 20GiB")
	flags.StringVar(&o.LogDir, "log-dir", "", "keep the log in this `folder` (default: in the journal or, for an object store, the user's state folder)")
	flags.StringVar(&o.AbandonLog, "abandon-log", "", "give up the uncompacted writes in the last owner's log, named as `host:folder`")
	flags.BoolVar(&o.SalvageLog, "salvage-log", false, "give up the writes from the log's first damage on")
	flags.DurationVar(&o.Lease, "lease", 10*time.Second, "how long this journald may be silent before another takes over")
	flags.BoolVar(&o.standby, "standby", false, "wait for a running journald to end, and take over then")
	flags.DurationVar(&o.linger, "linger", 0, "exit after this long without a client; 0 for never")
	flags.BoolVar(&o.onDemand, "on-demand", false, "print how to reach the owner as a line of JSON, and be the owner only if there is none")
	flags.DurationVar(&o.wait, "wait", stores.Patience, "with --on-demand: how long to try to reach an owner")
	flags.BoolVar(&o.rejoin, "rejoin", false, "with --on-demand: refuse a store whose journal is gone")
	flags.BoolVar(&o.UntilClosed, "until-closed", false, "exit when the last client closes the store, once what it left waiting is compacted")
	flags.BoolVar(&o.readOnly, "read-only", false, "serve only versions, of a store that need not be writable")
	flags.BoolVar(&o.private, "private", false, "print how to connect as a line of JSON, serve no HTTP, and exit when standard input ends")
	flags.BoolVar(&o.spool, "spool", false, "with --private: put writes in the store's inbox, without owning the journal")
	flags.StringVar(&o.logLevel, "log-level", "warn", "debug, info, warn or error")
	flags.StringVar(&o.logFormat, "log-format", "text", "text or json")
	flags.BoolVar(&o.json, "json", false, "print the URL, and report a failure, as a line of JSON")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	command.MarkFlagsMutuallyExclusive("spool", "read-only")
	command.MarkFlagsMutuallyExclusive("on-demand", "read-only")
	command.MarkFlagsMutuallyExclusive("on-demand", "private")
	return command
}

// abandonedAfter is how long a journald waits for a client that went away without closing the store.
const abandonedAfter = 10 * time.Second

func (o *options) complete(command *cobra.Command) error {
	o.json = o.json || o.private || o.onDemand
	if o.UntilClosed && !command.Flags().Changed("linger") {
		o.linger = abandonedAfter
	}
	o.OpensOnRequest, o.Transient, o.HandsOver = true, o.onDemand, o.onDemand || o.UntilClosed || o.linger > 0
	if o.spool && !o.private {
		return fault.Invalid.Errorf("--spool needs --private: only the process that starts such a journald can reach it")
	}
	if err := o.level.UnmarshalText([]byte(o.logLevel)); err != nil {
		return fault.Invalid.Errorf("--log-level: %w", err)
	}
	if o.logFormat != "text" && o.logFormat != "json" {
		return fault.Invalid.Errorf("--log-format %q is neither text nor json", o.logFormat)
	}
	o.logTo(os.Stderr)
	if o.CertificateFile != "" { // A port may be opened much later, when nobody is there to see an error.
		if _, err := tls.LoadX509KeyPair(o.CertificateFile, o.KeyFile); err != nil {
			return fault.Invalid.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	if o.maxJournalSize != "" {
		size, err := humanize.ParseBytes(o.maxJournalSize)
		if o.MaxLogBytes = int64(size); err != nil || o.MaxLogBytes <= 0 {
			return fault.Invalid.Errorf("--max-journal-size %q is not a size such as 20GiB", o.maxJournalSize)
		}
	}
	return nil
}

func (o *options) logTo(out io.Writer) {
	logging := &slog.HandlerOptions{Level: o.level, ReplaceAttr: func(_ []string, attribute slog.Attr) slog.Attr {
		if err, ok := attribute.Value.Any().(error); ok {
			return slog.Any(attribute.Key, cli.Advice.Add(err))
		}
		return attribute
	}}
	if o.logFormat == "json" {
		slog.SetDefault(slog.New(slog.NewJSONHandler(out, logging)))
	} else {
		slog.SetDefault(slog.New(slog.NewTextHandler(out, logging)))
	}
}
