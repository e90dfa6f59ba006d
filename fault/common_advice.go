package fault

// commonAdvice is the way out of each reason that has the same one in every interface. [Because] puts it into the
// message, which takes it to every client. It may name journald's flags, since only journald has those settings.
var commonAdvice = Advice{
	DetachUnfinished: "wait for the detach, or if it no longer runs, delete what is left of the journal: the plain view is complete",
	LogDamaged:       "restore it from a backup, or run `journald --salvage-log` to give up the writes from there on",
	LogElsewhere:     "run journald on ${host} with --log-dir ${folder}, or give those writes up with `journald --abandon-log ${log}`",
	LogLimit:         "write less at once, commit or abort open jobs, or raise journald's --max-journal-size",
	LogUnknown:       "run journald with the --log-dir that its last owner had, or give those writes up with `journald --abandon-log ${log}`",
	NoLogFolder:      "set the environment variable XDG_STATE_HOME to a folder on a local disk, or run journald with --log-dir",
}
