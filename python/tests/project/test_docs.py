"""Runs each page's blocks in order, in a folder of its own.

Python blocks share their names, and Go blocks add up to main.go. A text block is the last sh block's output.
A block after `<!-- not run: REASON -->`, or one that installs or tests the checkout, is only parsed.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import zarrjournal_bin

CHECKOUT = Path(__file__).resolve().parents[3]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FOR_THE_CHECKOUT = re.compile(r"^(pip install|make|go test|python bench/)", re.MULTILINE)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Run a script and return its output. What it leaves in the background ends with the test."""
    folders = [zarrjournal_bin.find("zj").parent, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.chdir(tmp_path)
    environment = os.environ | {"CHECKOUT": str(CHECKOUT), "CGO_ENABLED": "0", "ZJ_LINGER": "0"}
    groups = []

    def run(script):
        with tempfile.TemporaryFile("w+") as output:  # a background command would hold a pipe open
            line = ["bash", "-euxo", "pipefail", "-c", script]
            process = subprocess.Popen(line, stdout=output, env=environment, process_group=0)
            groups.append(process.pid)
            assert process.wait(timeout=300) == 0, script
            output.seek(0)
            return output.read()

    yield run
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_blocks_run(page, shell):
    text = page.read_text()
    names, output, go_is_run = {}, None, True
    for block in BLOCK.finditer(text):
        marked, language, code = block.groups()
        if language == "python":
            program = compile("\n" * text.count("\n", 0, block.start(3)) + code, page, "exec")
            if not marked:
                exec(program, names)
        elif language == "sh" and (marked or FOR_THE_CHECKOUT.search(code)):
            subprocess.run(["bash", "-n", "-c", code], check=True)
        elif language == "sh":
            output = shell(code)
            go_is_run |= "go run" in code
        elif language == "go":
            with open("main.go", "a") as file:
                file.write(code)
            go_is_run = False
        elif language == "text":
            assert output == code
        elif language == "json":
            json.loads(code)
        else:
            assert language in ("", "js"), f"nothing checks {language} blocks"
    assert go_is_run


def test_links_lead_somewhere():
    for page in [*PAGES, CHECKOUT / "CONTRIBUTING.md", *CHECKOUT.glob("bench/*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (file or page.name)
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (
                    f"{page.name}: {anchor}"
                )
