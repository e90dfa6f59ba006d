package fault

// The reasons that concern a store's versions, its compaction and its log, each with its details.
const (
	// NoJournal: the store has no journal, or no version yet. A compaction adopts it.
	NoJournal Reason = "no_journal"
	// NoSuchVersion: no version or tag has that name. The log of versions lists them.
	NoSuchVersion Reason = "no_such_version"
	// VersionCollected: garbage collection removed the version. A tag keeps one.
	VersionCollected Reason = "version_collected"
	// HistoryDamaged: a file that versions need is damaged or missing. Verifying lists all damage.
	HistoryDamaged Reason = "history_damaged"
	// LogDamaged: a file of the log is damaged or missing. Salvaging gives up the writes from there on.
	LogDamaged Reason = "log_damaged"
	// EditConflict: another tool changed what writes are waiting for. Resolving keeps the writes or the edits.
	EditConflict Reason = "edit_conflict"
	// SpoolsRejected: spools that do not fit are kept. Resolving in favour of edits discards them.
	SpoolsRejected Reason = "spools_rejected"
	// LogLimit: the log would pass its size limit. Raise it, write less at once, or end open jobs.
	LogLimit Reason = "log_limit"
	// DiskFull: the log's disk has no room to compact. Free space, or collect garbage.
	DiskFull Reason = "disk_full"
	// NoRoomForTag: there is no room for a tag's own copy of the chunks. Free space, or tag without the copy.
	NoRoomForTag Reason = "no_room_for_tag"
	// NoPlan: the store has no usable plan for a compaction in parts. Plan again.
	NoPlan Reason = "no_plan"
	// PlanUnderWay: a planned compaction must end first, by its commit or by an ordinary compaction.
	PlanUnderWay Reason = "plan_under_way"
	// PartsMissing: some parts of the plan have not run. Run them, or compact without parts.
	PartsMissing Reason = "parts_missing"
	// JobOpen: an open job is in the way, and must be committed or aborted. Details: "job", its name.
	JobOpen Reason = "job_open"
	// JobMisfit: a job does not fit the store, and stays open until it is aborted. Details: "job", its name.
	JobMisfit Reason = "job_misfit"
	// KeyReused: an earlier write had the same key and other data. Details: "key", and "array", its path.
	KeyReused Reason = "key_reused"
	// Shifted: a drop or an insertion has changed an array's positions since a handle was opened. Details: "array", its path.
	Shifted Reason = "shifted"
	// WritesMayWait: a store's journal may hold writes that no version has, and the caller may not compact it.
	WritesMayWait Reason = "writes_may_wait"
	// CopyNotPlanned: a part of a copy found no plan for that source and that layout. Plan again.
	CopyNotPlanned Reason = "copy_not_planned"
	// PyramidLevel: a level changes only with its pyramid, until the declaration is removed. Details: "array", the path of its first array.
	PyramidLevel Reason = "pyramid_level"
	// TooManyJobs: the limit of open jobs is reached. Commit or abort some.
	TooManyJobs Reason = "too_many_jobs"
)
