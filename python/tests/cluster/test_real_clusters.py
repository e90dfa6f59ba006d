"""Two nodes with real NFS clients and Slurm. With ZJ_SOAK set, NFSv3 and GlusterFS too."""

import os
import secrets
import time
from functools import partial

import numpy as np
import pytest
from cluster_support import CHECKOUT
from lab import PATIENCE, Lab, at_once
from lab_clusters import GlusterCluster, NFSCluster

pytestmark = pytest.mark.servers

SYSTEMS = {"NFSv4.2": partial(NFSCluster, version="4.2")}
if os.environ.get("ZJ_SOAK"):
    SYSTEMS |= {"NFSv3": partial(NFSCluster, version="3"), "GlusterFS": GlusterCluster}

CREATE = """
with zarrjournal.open(path) as store:
    zarr.create_array(store, name="u", shape=shape, chunks=chunks, dtype="i4", compressors=None)
"""


@pytest.fixture(scope="module", params=SYSTEMS)
def system(request, tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        yield SYSTEMS[request.param](lab)
    finally:
        lab.close()


@pytest.fixture
def nfs(system):
    if not isinstance(system, NFSCluster):
        pytest.skip("needs guests")
    return system


@pytest.fixture
def path(system):
    folder = f"/mnt/shared/{secrets.token_hex(4)}"
    system.n1.shell(f"mkdir {folder}")
    yield f"{folder}/data.zarr"
    for node in system.n1, system.n2:
        node.end_sessions()


@pytest.fixture
def python(path):
    def start(node):
        session = node.python()
        session.run("import os, time, numpy as np, zarr, zarrjournal", path=path)
        return session

    return start


def plain_cells(session):
    return session.run("zarr.open_array(path, path='u', mode='r')[...].tolist()")


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


@pytest.mark.parametrize("stays_open", [True, False], ids=["one owner", "a new owner"])
def test_an_edit_on_another_host_is_kept(system, python, stays_open):
    """The three chunks are replaced, made, and overwritten in place, after the owner's host has seen each."""
    n1, n2 = python(system.n1), python(system.n2)
    n1.run(CREATE, shape=[3, 3], chunks=[1, 3])
    n1.run("""
        store = zarrjournal.open(path)
        store.array("u")[::2, 0] = 1
        store.compact()
        zarr.open_array(path, path="u")[...]
    """)
    if not stays_open:
        n1.run("store.close()")
    n2.run("""
        zarr.open_array(path, path="u")[:2, 1] = 2
        with open(f"{path}/u/c/2/0", "r+b") as chunk:
            chunk.write(np.array([1, 2, 0], "<i4").tobytes())
    """)
    time.sleep(system.lag)
    if not stays_open:
        n1.run("store = zarrjournal.open(path)")
    n1.run("store.array('u')[:, 2] = 3; store.close()")
    assert plain_cells(n1) == [[1, 2, 3], [0, 2, 3], [1, 2, 3]]


def test_another_host_reads_a_replaced_chunk_as_soon_as_if_zarr_python_had_replaced_it(system, python):
    n1, n2 = python(system.n1), python(system.n2)
    n1.run(CREATE, shape=[2, 3], chunks=[1, 3])
    write = "with zarrjournal.open(path) as store: store.array('u')[...] = cells"
    n1.run(write, cells=1)
    assert plain_cells(n2) == [[1, 1, 1], [1, 1, 1]]
    n2.run("old = zarrjournal.open(path, version='latest'); old.array('u')[...]")

    n1.run(write, cells=[[2], [0]])  # the second chunk is removed
    time.sleep(system.lag)
    assert plain_cells(n2) == [[2, 2, 2], [0, 0, 0]]
    n2.run("zarr.open_array(path, path='u')[0, 0] = 3")
    assert plain_cells(n2) == [[3, 2, 2], [0, 0, 0]]
    assert n2.run("old.array('u')[...].tolist()") == [[1, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize(("command", "left"), [("zj detach {0}", ["data.zarr"]), ("rm -r {0} {0}.journal", [])])
def test_a_journal_can_be_removed_right_after_a_block(system, python, path, command, left):
    n1 = python(system.n1)
    n1.run(CREATE + "    store.array('u')[...] = 7\n    store.array('u')[...]", shape=[4], chunks=[2])
    system.n1.shell(command.format(path))
    assert n1.run("os.listdir(os.path.dirname(path))") == left
    if left:
        assert plain_cells(python(system.n2)) == [7] * 4


def test_a_journal_can_be_detached_while_its_owner_has_a_log(system, python, path):
    n1 = python(system.n1)
    n1.run(CREATE, shape=[4], chunks=[2])
    n1.run("store = zarrjournal.open(path, compact=False); store.array('u')[1:] = 7")
    system.n1.shell(f"zj detach {path}")
    assert not n1.run("os.path.exists(path + '.journal')")
    assert plain_cells(python(system.n2)) == [0, 7, 7, 7]


def test_an_aligned_chunk_takes_at_most_eight_requests(nfs, python):
    count, n1 = 200, python(nfs.n1)
    n1.run(CREATE, shape=[count * 256], chunks=[256])
    n1.run("store = zarrjournal.open(path)")

    def measure(source):
        before, start = nfs.requests(nfs.n1), time.monotonic()
        n1.run(source)
        return nfs.requests(nfs.n1) - before, time.monotonic() - start

    # The owner's heartbeat and its looks for other hosts follow the clock, and not the chunks.
    idle, idle_seconds = measure("time.sleep(2)")
    sent, seconds = measure("u = store.array('u'); u[...] = np.arange(u.shape[0]); store.compact()")
    n1.run("store.close()")
    each = (sent.total() - idle.total() / idle_seconds * seconds) / count
    print(f"{each:.1f} requests a chunk, and {sent.total() / count:.1f} with those that an idle owner sends: {sent}")
    assert each <= 8
    assert plain_cells(n1) == list(range(count * 256))


def test_an_inherited_access_list_decides_who_reads_and_writes(nfs, python, path):
    if nfs.version == "3":
        pytest.skip("needs NFSv4")
    writer, reader, stranger = 1001, 1002, 1003
    entries = f"u:{writer}:rwx,u:{reader}:rx,g::-,o::-"
    nfs.server.shell(f"setfacl -m {entries} $(dirname {path}); setfacl -d -m {entries} $(dirname {path})")
    n2 = python(nfs.n2)
    n2.run(CREATE + "    store.array('u')[...] = 7", shape=[1], chunks=[1])

    def allowed(name):
        script = f"setpriv --reuid=$user --regid=$user --clear-groups cat {name} >/dev/null 2>&1 && echo $user"
        return list(
            map(int, nfs.server.shell(f"for user in {writer} {reader} {stranger}; do {script} || :; done").split())
        )

    assert allowed(f"{path}/u/c/0 {path}.journal/manifests/*/record") == [writer, reader]
    assert allowed(f"{path}.journal/owner/*/record") == [writer]


def test_names_that_differ_only_by_case_are_refused_on_a_disk_that_ignores_it(nfs, python):
    nfs.n2.load_modules("loop", "vfat", "nls_cp437", "nls_ascii", "nls_utf8")
    nfs.n2.shell(
        "mkdir /tmp/fat; mkfs.vfat -C /tmp/fat.img 400000; mount -o loop,iocharset=ascii /tmp/fat.img /tmp/fat"
    )
    n2 = python(nfs.n2)
    create = "with zarrjournal.open(path) as store: zarr.create_array(store, name=name, data=np.array(cells))"
    n2.run(create, path="/tmp/fat/data.zarr", name="u", cells=[1, 2])
    with pytest.raises(AssertionError, match="ignores case"):
        n2.run(create, name="U", cells=[3, 4])
    assert plain_cells(n2) == [1, 2]
    assert n2.run("list(zarr.open_group(zarrjournal.open(path, version='latest'), mode='r'))") == ["u"]


def test_tasks_on_both_hosts_race_to_make_the_store_and_to_own_it(system, python, path):
    tasks = [python(node) for node in (system.n1, system.n2) * 2]
    write = """
        for step in range(2):
            with zarrjournal.open(path) as store:
                zarr.open_array(store, path="u", mode="a", shape=(4, 2), dtype="i4")[task, step] = task + 1
    """
    for number, task in enumerate(tasks):
        task.begin(write, task=number)
    for task in tasks:
        task.result()
    time.sleep(system.lag)
    system.n1.shell(f"zj verify {path}")
    assert plain_cells(tasks[0]) == [[number + 1] * 2 for number in range(len(tasks))]


def test_spools_from_both_hosts_are_compacted_in_parts(system, python, path):
    tasks, steps = [python(node) for node in (system.n1, system.n2) * 3], 4
    cells = np.random.default_rng(0).integers(1, 1000, (len(tasks) * steps, 6))
    tasks[0].run(CREATE, shape=cells.shape, chunks=[16, 2])
    spool = """
        with zarrjournal.open(path, spool=True) as store:
            for step in steps:
                store.array("u")[step] = cells[step]
    """
    for number, task in enumerate(tasks):
        task.begin(spool, steps=list(range(number, len(cells), len(tasks))), cells=cells.tolist())
    for task in tasks:
        task.result()
    system.n2.shell(f"compact plan {path}")
    at_once(*(partial(node.shell, f"compact run {path} --part {i}/2") for i, node in enumerate([system.n1, system.n2])))
    system.n1.shell(f"compact commit {path}; zj coverage {path} --check; zj verify {path}")
    assert plain_cells(tasks[0]) == cells.tolist()


def finish_jobs(nfs):
    wait_for(lambda: not nfs.server.shell("squeue --noheader"))
    jobs = [
        line.split() for line in nfs.server.shell("squeue --noheader --states=all --array -o '%T %N %j'").splitlines()
    ]
    assert {state for state, *_ in jobs} == {"COMPLETED"}, (jobs, nfs.server.shell("tail /mnt/shared/*/*.out"))


def test_the_slurm_example(nfs, python, path):
    nfs.start_slurm()
    nfs.n1.shell(f"cd $(dirname {path}); {CHECKOUT}/examples/slurm/submit.sh {path} 2 2")
    finish_jobs(nfs)
    expected = [np.random.default_rng(step).random((64, 64), dtype="float32") for step in range(2)]
    np.testing.assert_array_equal(plain_cells(python(nfs.n2)), expected)


# The first task to begin is the one that started journald, and it stays until Slurm kills both.
TASK = """\
import os, pathlib, socket, sys, time, zarrjournal

task, folder = int(os.environ["SLURM_ARRAY_TASK_ID"]), pathlib.Path(sys.argv[1]).parent

def wait_for(prefix):
    while not any(name.startswith(prefix) for name in os.listdir(folder)):
        time.sleep(0.2)

if task > 0:
    wait_for("begun-0")
with zarrjournal.open(sys.argv[1]) as store:
    u = store.array("u")
    u[task, :2] = task + 1
    (folder / f"begun-{task}-{socket.gethostname()}").touch()
    wait_for("killed")
    u[task, 2:] = task + 1
"""


def test_a_job_array_with_no_settings_survives_the_requeue_of_the_task_that_started_journald(nfs, python, path):
    tasks, n1 = 4, python(nfs.n1)
    nfs.start_slurm()
    n1.run(CREATE, shape=[tasks, 4], chunks=[tasks, 3])
    n1.run("os.chdir(os.path.dirname(path)); open('task.py', 'w').write(task)", task=TASK)
    submit = f"sbatch --parsable --requeue --cpus-per-task=2 --array=0-{tasks - 1} --wrap 'python task.py {path}'"
    job = n1.run("shell(submit)", submit=submit).strip()

    def begun():
        return [name.split("-") for name in n1.run("os.listdir()") if name.startswith("begun")]

    wait_for(lambda: len(begun()) == tasks)
    assert {host for *_, host in begun()} == {"n1", "n2"}
    nfs.server.shell(f"scontrol requeue {job}_0")
    wait_for(lambda: nfs.server.shell(f"squeue --noheader --jobs={job}_0 -o %T").strip() not in ("COMPLETING", ""))
    n1.run("open('killed', 'w').close()")
    finish_jobs(nfs)
    assert "Restarts=1" in nfs.server.shell(f"scontrol show job {job}_0")
    assert plain_cells(n1) == [[task + 1] * 4 for task in range(tasks)]


def test_writers_go_on_after_the_owners_host_loses_power(system, python):
    """This comes last, since the host stays off. An NFSv4 server would hold its delegations for 90 s."""
    n1, n2 = python(system.n1), python(system.n2)
    n1.run(CREATE, shape=[6], chunks=[4])
    n1.run("store = zarrjournal.open(path); u = store.array('u'); u[0] = 1; store.compact(); u[1] = 2; u[...]")
    n2.run("store = zarrjournal.open(path, timeout=80); u = store.array('u'); u[2] = 3")
    system.n1.power_off()
    start = time.monotonic()
    n2.run("u[3:] = [4, 5, 6]")
    print(f"a write stalled for {time.monotonic() - start:.0f} s")
    n2.run("store.close()")
    print(f"the next compaction ended after {time.monotonic() - start:.0f} s")
    assert plain_cells(n2) == [1, 2, 3, 4, 5, 6]
    if isinstance(system, NFSCluster):
        held = system.server.shell("cat /proc/fs/nfsd/clients/*/states 2>/dev/null || :")
        assert not [line for line in held.splitlines() if "type: deleg" in line and ".journal" in line]
