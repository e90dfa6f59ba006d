"""`zarrjournal.rechunk`, which runs the Go command and relays its progress."""

import csv
import io
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from zarrjournal._connection.address import StorageOptions
from zarrjournal._connection.commands import reports_of
from zarrjournal._connection.history import last_update, run_parts
from zarrjournal._store import Job, JournalStore
from zarrjournal.errors import InvalidArgumentError

if TYPE_CHECKING:
    import distributed

type Lengths = Mapping[str, int | None] | Iterable[int | None] | int


def rechunk(
    source: str | os.PathLike[str] | JournalStore,
    destination: str | os.PathLike[str],
    chunks: Lengths | None = None,
    *,
    shards: Lengths | None = None,
    compressor: Literal["zstd", "gzip", "blosc", "none"] | None = None,
    level: int | None = None,
    zarr_format: Literal[2, 3] | None = None,
    memory: int | str | None = None,
    version: int | str | None = None,
    journal: bool = False,
    client: "distributed.Client | None" = None,
    storage_options: Mapping[str, Any] | None = None,
    destination_options: Mapping[str, Any] | None = None,
) -> None:
    """Copy an array or a group to a new, ordinary Zarr store, with other chunks, shards, compressor or format.

    Attributes, dimension names and fill values carry over, so xarray reads an identical Dataset. The source is
    only read, unless writes may be waiting in its journal: then it is compacted first. The destination cannot be
    opened until it is whole. If the call is interrupted, make it again, and it goes on with what is left.

    Args:
        source: A path or URL, which may be that of a node within a store; or a store from `zarrjournal.open`.
        destination: A path or URL that is new or empty.
        chunks: Lengths by dimension name, for every array that has that dimension, or by position, for every array
            that has so many axes. -1 is the whole axis. An axis that is left out, or None, keeps its length.
        shards: The same for shards. An array that gets new chunks has no shards without this.
        compressor: By default the source's.
        level: That compressor's level.
        zarr_format: By default the source's.
        memory: The most that the cells may take, as bytes or as text such as "2GiB". By default 768 MiB.
        version: A number, a tag or "latest": copy that version of the source's journal.
        journal: Give the copy a journal, with the copy as its version 0.
        client: A Dask client whose workers do the copying, with that much memory for each thread. They need
            this package, and both stores at the same locations.
        storage_options: The settings of whichever of the two stores are in buckets, as for `zarrjournal.open`.
        destination_options: The destination's settings, where they differ.

    Example:
        >>> maps = zarr.create_array("maps.zarr", shape=(9, 4), chunks=(1, 4), dtype="f4", dimension_names=["t", "x"])
        >>> zarrjournal.rechunk("maps.zarr", "series.zarr", chunks={"t": -1, "x": 2})
        >>> zarr.open_array("series.zarr").chunks
        (9, 2)
    """
    options = StorageOptions.of(storage_options)
    if isinstance(source, Job):
        raise InvalidArgumentError("a job's writes are in no version yet: commit it, and rechunk its store")
    if isinstance(source, JournalStore):
        if destination_options is None:
            destination_options = storage_options
        version = source._client.version if version is None else version
        options = source._client.address.options
        source = source.location
    flags = {
        "chunks": _spell("chunks", chunks),
        "shards": _spell("shards", shards),
        "compressor": compressor,
        "level": level,
        "zarr-format": zarr_format,
        "memory": memory,
        "version": version,
    }
    copy = _Copy(
        _absolute(source, "source"),
        _absolute(destination, "destination"),
        tuple(f"--{name}={value}" for name, value in flags.items() if value is not None),
        options,
        None if destination_options is None else StorageOptions.of(destination_options),
    )
    if client is not None:
        plan = copy.run("--plan")
        # Every part must read the same version, whatever is written to the source meanwhile.
        if "version" in plan:
            copy = copy.with_flag(f"--version={plan['version']}")
        for _ in range(plan["passes"]):
            run_parts(client, copy.run_part, plan["parts"])
    copy.run(*["--journal"] * journal, "--progress-lines")


@dataclass(frozen=True)
class _Copy:
    """The command's arguments. Dask's workers get a pickle of them."""

    source: str
    destination: str
    flags: tuple[str, ...]
    options: StorageOptions
    destination_options: StorageOptions | None

    def with_flag(self, flag: str) -> "_Copy":
        return _Copy(self.source, self.destination, (*self.flags, flag), self.options, self.destination_options)

    def run(self, *flags: str, **environment: str) -> Any:
        """Return the command's result."""
        secret = ""
        if self.destination_options is not None:
            flags, secret = (
                (*flags, "--destination-options-file=/dev/stdin"),
                self.destination_options.as_json() or "{}",
            )
        line = ["zj", "rechunk", "--json", *self.flags, *flags, "--", self.source, self.destination]
        with reports_of(line, self.options, secret, environment) as reports:
            if "--progress-lines" not in flags:
                return [*reports][-1]
            return last_update(
                reports, lambda r: (r.get("done", 0), r.get("total", 0)), desc="rechunking", unit="B", unit_scale=True
            )

    def run_part(self, part: int, *, parts: int) -> None:
        """Take one core, as a scheduler expects of a task."""
        self.run(f"--part={part}/{parts}", GOMAXPROCS="1")


def _absolute(location: object, what: str) -> str:
    """Workers may have another working directory."""
    if not isinstance(location, str | os.PathLike):
        advice = ": for data that is open, call zarrjournal.to_zarr with chunks" if what == "source" else ""
        raise InvalidArgumentError(f"the {what} is a path or a URL, not a {type(location).__name__}{advice}")
    text = os.path.expanduser(location)
    return text if "://" in text or not text else os.path.join(os.getcwd(), text)


def _spell(what: str, lengths: Lengths | None) -> str | None:
    """Return lengths as the command takes them."""

    def whole(length: Any) -> int:
        if operator.index(length) == 0:
            raise InvalidArgumentError(f"{what} cannot be 0 long: give a positive length, -1 for all, or None")
        return operator.index(length)

    if lengths is None:
        return None
    try:
        if isinstance(lengths, Mapping):
            items = [f"{name}={whole(length)}" for name, length in lengths.items() if length is not None]
        else:
            listed = lengths if isinstance(lengths, Iterable) else [lengths]
            items = [str(0 if length is None else whole(length)) for length in listed]
    except TypeError:
        message = f'{what} are whole numbers, such as {{"time": -1, "x": 20}} or (-1, 20), not {lengths!r}'
        raise InvalidArgumentError(message) from None
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL if isinstance(lengths, Mapping) else csv.QUOTE_NONE).writerow(items)
    return line.getvalue().rstrip() or None
