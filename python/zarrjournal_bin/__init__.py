"""The Go commands. They have a package of their own so that running one does not import zarr."""

import os
import sys
from pathlib import Path


def find(name: str) -> Path:
    """Return a command's path: in this package or, for an editable install, in the checkout's bin/.

    A wheel holds only zj, which runs as another command when it is called by that command's name.
    """
    package = Path(__file__).resolve().parent
    checkout = package.parents[1]
    path = checkout / "bin" / name if (package.parent / "hatch_build.py").exists() else package / name
    if not path.exists():
        raise RuntimeError(f"{path} is missing: run `make build` in a checkout, or else reinstall zarrjournal")
    return path


def _become(name: str) -> None:
    os.execv(find("zj"), [name, *sys.argv[1:]])


def compact() -> None:
    _become("compact")


def journald() -> None:
    _become("journald")


def zj() -> None:
    _become("zj")
