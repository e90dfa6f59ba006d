"""Regenerate python/zarrjournal/v1 from proto/zarrjournal/v1. Needs the `dev` extra."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# protoc makes the code refuse any protobuf older than itself. But for that check, the code is the same as from the
# oldest protobuf that pyproject.toml allows, and `make test-oldest` runs it there.
VERSION_CHECK = re.compile(
    r"^from google.protobuf import runtime_version.*?\n|^_runtime_version.Validate.*?^\)\n", re.MULTILINE | re.DOTALL
)

if __name__ == "__main__":
    sources = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("proto/zarrjournal/v1/*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", "--python_out=python", "--pyi_out=python"]
    subprocess.run([*protoc, *sources], cwd=ROOT, check=True)
    for module in ROOT.glob("python/zarrjournal/v1/*_pb2.py"):
        module.write_text(VERSION_CHECK.sub("", module.read_text()))
