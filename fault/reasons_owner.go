package fault

// The reasons that concern a journal's owner and the way to it, each with its details.
const (
	// DetachUnfinished: a journal is half removed, on a service where only the detach itself can safely go on.
	DetachUnfinished Reason = "detach_unfinished"
	// NoOwner: no process runs the journal, and the caller may not start one.
	NoOwner Reason = "no_owner"
	// OwnerUnreachable: the owner is alive, but no connection from this host gets through to it. Spools need none.
	OwnerUnreachable Reason = "owner_unreachable"
	// OwnerKeepsToItsHost: the owner was told to open no port to other hosts. Spools need none.
	OwnerKeepsToItsHost Reason = "owner_keeps_to_its_host"
	// JournalReplaced: the journal that a handle belongs to was detached, removed or made anew. Open the store again.
	JournalReplaced Reason = "journal_replaced"
	// NoLogFolder: the log of a store in a bucket needs a local folder, and the user has no home folder.
	NoLogFolder Reason = "no_log_folder"
	// LogElsewhere: acknowledged writes may wait in a log that this process cannot see.
	// Details: "host" and "folder", where the log is, and "log", the name by which it can be abandoned.
	LogElsewhere Reason = "log_elsewhere"
	// LogUnknown is LogElsewhere where the record of the log's place is damaged. Details: "log".
	LogUnknown Reason = "log_unknown"
)
