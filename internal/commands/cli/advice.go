package cli

import "github.com/zarrjournal/zarrjournal/fault"

// Advice is the way out of each reason, where a person at a command line has their own.
var Advice = fault.Advice{
	fault.NoJournal:        "run `compact` on it, which adopts it as version 0",
	fault.NoSuchVersion:    "give a number from `zj log`, a tag or \"latest\"",
	fault.VersionCollected: "`zj log` lists the versions that `zj gc` has left, and a tag keeps one",
	fault.HistoryDamaged:   "restore it from a backup, and run `zj verify`",
	fault.EditConflict:     "`zj resolve STORE --keep writes` applies the waiting writes, or `--keep edits` drops them to start afresh",
	fault.SpoolsRejected:   "`zj resolve --keep edits` discards them",
	fault.NoRoomForTag:     "free some space, or give --no-copy if no tool overwrites the plain files in place",
	fault.DiskFull:         "free some space, or run `zj gc`",
	fault.NoPlan:           "run `compact plan`",
	fault.PlanUnderWay:     "end it with `compact commit`, or `compact`, first",
	fault.PartsMissing:     "run those parts again, or `compact` to do it all here",
	fault.JobOpen:          "end it with `zj job commit` or `zj job abort`",
	fault.JobMisfit:        "`zj job abort` drops the job",
	fault.KeyReused:        "to correct that data, write to its place with another --key or none",
	fault.Shifted:          "check the positions, and run the command again",
	fault.WritesMayWait:    "have one of its writers run `compact`, or give --version latest to go without those writes",
	fault.CopyNotPlanned:   "run the same command with --plan first, and give --version if the source goes on changing",
	fault.TooManyJobs:      "commit or abort some with `zj job`",
	fault.PyramidLevel:     "write to \"${array}\", or end the declaration with `zj pyramid STORE ARRAY --remove`",

	fault.NoOwner:             "start journald",
	fault.OwnerUnreachable:    "open the firewall, give journald a --listen port that is open or an --advertise name, or write through spools",
	fault.OwnerKeepsToItsHost: "run journald with --listen 0.0.0.0:0 on one host, or write through spools",
	fault.JournalReplaced:     "run the command again",
}
