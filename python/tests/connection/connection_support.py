"""What is running, and what a store's folders hold."""

import os
import subprocess
import sys

import psutil


def journalds_of(path):
    """Return the journalds of the stores at or below a path."""
    found = psutil.process_iter(["name", "cmdline"])
    return [p for p in found if p.info["name"] == "journald" and str(path) in " ".join(p.info["cmdline"] or ())]


def stamps(folder):
    names = (os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return {name: os.stat(name).st_mtime_ns for name in names}


def run_script(script, *arguments):
    line = [sys.executable, "-c", f"import os, sys, numpy, zarr, zarrjournal\n{script}", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
