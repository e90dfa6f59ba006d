import re
import subprocess
import sys
from pathlib import Path

import zarr

ROOT = Path(__file__).parents[1]


def test_the_first_example_runs(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
    group = zarr.open_group(tmp_path / "data.zarr", mode="r")
    assert (group["x"][...] == group["y"][...]).all()
    assert group["x"][...].all()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("bench/*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
