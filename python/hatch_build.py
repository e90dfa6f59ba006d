"""Build the Go commands, as one program, into the wheel. An editable install uses the checkout's bin/ instead."""

import os
import shutil
import subprocess
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VERSION_VARIABLE = "github.com/zarrjournal/zarrjournal/internal/commands/cli.version"

# The commands are static, so the wheel asks no more of a system than Go does.
PLATFORM_TAGS = {
    ("linux", "amd64"): "manylinux2014_x86_64.musllinux_1_1_x86_64",
    ("linux", "arm64"): "manylinux2014_aarch64.musllinux_1_1_aarch64",
    ("darwin", "amd64"): "macosx_12_0_x86_64",
    ("darwin", "arm64"): "macosx_12_0_arm64",
}


class GoCommands(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        if shutil.which("go") is None:
            raise RuntimeError("building zarrjournal needs Go on the PATH: install Go, or install a built wheel")
        system, machine = self._go("env", "GOOS", "GOARCH").split()
        if (system, machine) not in PLATFORM_TAGS:
            raise RuntimeError(f"zarrjournal runs on Linux and macOS, on amd64 and arm64; not on {system}/{machine}")
        self._folder = tempfile.mkdtemp()
        flags = f"-ldflags=-s -w -X {VERSION_VARIABLE}={self.metadata.version}"
        self._go("build", "-buildvcs=false", flags, "-o", self._folder + os.sep, "./cmd/zj")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{PLATFORM_TAGS[system, machine]}"
        build_data["force_include"][os.path.join(self._folder, "zj")] = "zarrjournal_bin/zj"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            shutil.rmtree(self._folder)

    def _go(self, *arguments: str) -> str:
        environment = os.environ | {"CGO_ENABLED": "0"}
        return subprocess.check_output(["go", *arguments], cwd=self.root, env=environment, text=True)
