"""The way out of each reason for an error, where Python has its own. In a text, ${name} stands for that detail."""

ADVICE = {
    "no_journal": "zarrjournal.open(location), without a version, adopts it as version 0",
    "no_such_version": 'give a number from store.log(), a tag or "latest"',
    "version_collected": "store.log() lists the versions that are left, and store.tag(name) keeps one",
    "history_damaged": "restore it from a backup, and call store.verify()",
    "edit_conflict": 'zarrjournal.open(location).resolve("edits") drops the waiting writes in question, which is the '
    'way to start afresh after removing the store, and resolve("writes") applies them',
    "spools_rejected": 'zarrjournal.open(location).resolve("edits") discards them',
    "disk_full": "free some space, or call store.gc()",
    "no_room_for_tag": "free some space, or pass copy=False if no tool overwrites the plain files in place",
    "no_plan": "call store.compact() again",
    "plan_under_way": "wait for it, or end it with store.compact()",
    "parts_missing": "call store.compact() again, with or without a Dask client",
    "job_open": 'end it with store.job(name).commit() or store.job(name).abort(), where the name is "${job}"',
    "job_misfit": 'store.job(name).abort() drops the job, where the name is "${job}"',
    "key_reused": "to correct that data, write to its region with another key or none",
    "shifted": "open it again and look the positions up anew, or write by label with upsert_dim",
    "writes_may_wait": 'have one of its writers compact it, or pass version="latest" to go without those writes',
    "copy_not_planned": "call zarrjournal.rechunk again, with version= if the source goes on changing",
    "too_many_jobs": "commit or abort some of store.jobs()",
    "pyramid_level": 'write to "${array}", or end the declaration with store.remove_pyramid("${array}")',
    "no_owner": "start journald, or open the store without start=False",
    "owner_unreachable": "open the firewall, give listen= a port that is open, or write with spool=True",
    "owner_keeps_to_its_host": "write with spool=True, or run journald with --listen 0.0.0.0:0 on one host",
    "journal_replaced": "call zarrjournal.open(location) again, and open the arrays from that store",
}
