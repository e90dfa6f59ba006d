package client

import "github.com/zarrjournal/zarrjournal/fault"

// Advise adds the way out for a Go program to an error that has a reason. It is for package zarrjournal.
func Advise(err error) error { return advice.Add(err) }

// advice is the way out of each reason, where a Go program has its own. It names journald's flags where only journald has the setting.
var advice = fault.Advice{
	fault.NoJournal:        "zarrjournal.Open adopts it as version 0",
	fault.NoSuchVersion:    "give a number from History.Log, a tag or client.Latest",
	fault.VersionCollected: "History.Log lists the versions that are left, and Store.Tag keeps one",
	fault.HistoryDamaged:   "restore it from a backup, and call History.Verify",
	fault.EditConflict:     "Store.Resolve applies the waiting writes with KeepWrites, or drops them with KeepEdits",
	fault.SpoolsRejected:   "Store.Resolve with KeepEdits discards them, as does `zj resolve --keep edits`",
	fault.NoRoomForTag:     "free some space, or pass client.NoCopy() if no tool overwrites the plain files in place",
	fault.DiskFull:         "free some space, or call Store.Collect",
	fault.NoPlan:           "call Store.Plan",
	fault.PlanUnderWay:     "end it with Store.CommitPlan or Store.Compact first",
	fault.PartsMissing:     "run those parts again, or call Store.Compact to do it all in the owner",
	fault.JobOpen:          "rejoin the job \"${job}\" with Store.Job, and commit or abort it",
	fault.JobMisfit:        "Job.Abort drops the job \"${job}\"",
	fault.KeyReused:        "to correct that data, write to its place with another Key or none",
	fault.Shifted:          "open the array again and look the positions up anew, or write by label with Upsert",
	fault.WritesMayWait:    "have one of its writers compact it, or set the Version to client.Latest to go without those writes",
	fault.CopyNotPlanned:   "call zarrjournal.PlanRechunk with the same options first, and set a Version if the source goes on changing",
	fault.TooManyJobs:      "commit or abort some of those that Store.Status lists",
	fault.PyramidLevel:     "write to \"${array}\", or end the declaration with Store.RemovePyramid",

	fault.NoOwner:             "start journald, or use zarrjournal.Open, which needs none",
	fault.OwnerUnreachable:    "open the firewall, or write with client.Spool, which needs no connection",
	fault.OwnerKeepsToItsHost: "write with client.Spool, or run journald with --listen 0.0.0.0:0 on one host",
	fault.JournalReplaced:     "open the store again",
}
