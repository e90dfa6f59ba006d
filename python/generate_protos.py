"""Regenerate python/zarrjournal/v1 from proto/zarrjournal/v1. Needs the `dev` extra."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    sources = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("proto/zarrjournal/v1/*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", "--python_out=python", "--pyi_out=python"]
    subprocess.run([*protoc, *sources], cwd=ROOT, check=True)
