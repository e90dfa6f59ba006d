"""Each example checks every cell of its plain store with plain zarr-python."""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
VERDICT = "all cells are right"


@pytest.mark.parametrize("name", ["dask_store", "pyramid", "xarray_regions", "anndata_concat"])
def test_example_on_a_cluster(name, cluster, tmp_path, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"](tmp_path)
    assert VERDICT in capsys.readouterr().out


@pytest.mark.parametrize("name", ["dask_to_zarr", "resume"])
def test_example_as_a_script(name, tmp_path):
    output = subprocess.check_output([sys.executable, ROOT / "examples" / f"{name}.py", tmp_path], text=True)
    assert VERDICT in output
    assert name != "resume" or "computed 10 of 20 blocks" in output


def install_and_run_example(folder, requirement, environment):
    """Install into a new environment, which borrows all other packages from this one."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    python = folder / "env/bin/python"
    (site,) = folder.glob("env/lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = [python, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([*install, requirement], env=environment, check=True)

    def run(*command):
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    assert run(python, "-c", "import zarrjournal_bin as b; print(b.find('zj'))").startswith(str(site))
    assert VERDICT in run(python, shutil.copy(ROOT / "examples/dask_store.py", folder), "out")
    assert '"version"' in run(folder / "env/bin/zj", "status", "out/data.zarr", "--json")


@pytest.mark.slow
def test_wheel_needs_no_go(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert not wheel.name.endswith("-any.whl")
    install_and_run_example(tmp_path, wheel, os.environ | {"PATH": str(tmp_path / "env/bin")})


@pytest.mark.slow
def test_install_from_git(tmp_path):
    install_and_run_example(tmp_path, f"git+{ROOT.as_uri()}", os.environ)
