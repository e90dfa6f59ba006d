"""zarrjournal's contenders that are processes of their own."""

import json
import subprocess
from collections.abc import Callable
from functools import partial

import zarrjournal
from harness.processes import Finish, go_client, journald, race
from harness.trial import Times, Trial
from harness.workloads import ARRAY


def python_writers(trial: Trial, *, buffered: bool, job: str = "") -> Finish:
    return race((partial(_python_writer, trial, k, buffered, job) for k in range(trial.writers)), trial.limit)


def go_writers(trial: Trial, *, pipelined: bool) -> Finish:
    return race((partial(_go_writer, go_client(), trial, k, pipelined) for k in range(trial.writers)), trial.limit)


def write_and_compact(writers: Callable[[Trial], Finish], trial: Trial) -> Times:
    trial.work.create(trial.path)
    with journald(trial.path) as owner:
        finish = writers(trial)
        owner.store.compact()
        return Times(finish.seconds, finish.clock())


durable = partial(write_and_compact, partial(python_writers, buffered=False))
buffered = partial(write_and_compact, partial(python_writers, buffered=True))
go_durable = partial(write_and_compact, partial(go_writers, pipelined=False))
go_pipelined = partial(write_and_compact, partial(go_writers, pipelined=True))


def _python_writer(trial: Trial, writer: int, buffered: bool, job: str) -> Callable[[], None]:
    store = zarrjournal.open(trial.path, start=False, compact=False)
    array = (store.job(job, commit=False) if job else store).array(ARRAY)
    write_to = trial.share(writer)

    def write_buffered() -> None:
        with array.buffered() as pipeline:
            write_to(pipeline)

    return write_buffered if buffered else partial(write_to, array)


def _go_writer(program: str, trial: Trial, writer: int, pipelined: bool) -> Callable[[], None]:
    task = {"store": trial.path, "source": trial.source.file, "block": trial.work.block}
    share = {"writer": writer, "writers": trial.writers, "pipelined": pipelined}
    process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    orders, reports = process.stdin, process.stdout
    assert orders is not None
    assert reports is not None

    def await_report() -> None:
        if not reports.readline():
            raise RuntimeError(f"{program} ended with status {process.wait()}")

    def write() -> None:
        orders.close()
        await_report()

    print(json.dumps(task | share), file=orders, flush=True)
    await_report()
    return write
