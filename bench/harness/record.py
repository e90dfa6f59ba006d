"""The JSON files of results. A run replaces the entries that it measures, and each entry names its run."""

import argparse
import json
import os
import platform
import subprocess
import tempfile
from collections import Counter
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harness.processes import CHECKOUT

_PEERS = ("dask", "icechunk", "tensorstore", "tiledb", "xarray", "zarr", "zarrs")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scale", type=int, default=1, help="divide every length by this power of two, as a rehearsal")
    parser.add_argument("--report", action="store_true", help="measure nothing; report the saved results")


def output(path: str, scale: int) -> Path:
    """Return a file of the checkout or, for a rehearsal, a temporary one."""
    file = (CHECKOUT if scale == 1 else Path(tempfile.gettempdir(), f"zarrjournal-scale-{scale}")) / path
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


class Record:
    def __init__(self, name: str, scale: int) -> None:
        self.file = output(f"bench/results/{name}.json", scale)
        saved = json.loads(self.file.read_text()) if self.file.exists() else {}
        self._runs: dict[str, Any] = saved.get("runs", {})
        self._entries: dict[str, Any] = saved.get("entries", {})
        self._run = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
        commit = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=CHECKOUT, capture_output=True)
        self._runs[self._run] = {
            "commit": commit.stdout.decode().strip(),
            "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
            "load_before": os.getloadavg()[0],
            "scale": scale,
            "versions": {name: version(name) for name in _PEERS},
        }

    def values(self) -> dict[str, Any]:
        return {key: entry["value"] for key, entry in self._entries.items()}

    def save(self, key: str, value: Any) -> None:
        self._entries[key] = {"run": self._run, "value": value}
        runs = {run: self._runs[run] for run in self._counts()}
        self.file.write_text(json.dumps({"runs": runs, "entries": self._entries}, indent=1) + "\n")

    def provenance(self) -> str:
        return "\n".join(
            "- {count} results from the run of {run} UTC: commit {commit}, {machine}, scale 1/{scale}.".format(
                count=count, run=run, **self._runs[run]
            )
            for run, count in self._counts().items()
        )

    def _counts(self) -> Counter[str]:
        return Counter(sorted(entry["run"] for entry in self._entries.values()))
