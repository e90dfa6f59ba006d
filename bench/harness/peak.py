"""The most memory that a command holds."""

import subprocess
import sys
from pathlib import Path

# A child's peak starts at its parent's, so a small Python stands between.
_WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_mib(*command: str | Path) -> float:
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", _WATCHER, *command]))
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
