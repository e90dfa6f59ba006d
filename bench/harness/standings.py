"""What the results of compare.py amount to."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from harness.contenders import Contender
from harness.measure import Result
from harness.verdicts import HEADINGS, UNKNOWN, Figure, Verdict, geometric_mean, table
from harness.workloads import FURTHER, REFERENCE, WORKLOADS

type Moment = Literal["acked", "done"]


@dataclass(frozen=True)
class Standings:
    contenders: dict[str, Contender]
    results: dict[str, Result]  # by "workload/contender"

    def result(self, workload: str, name: str) -> Result | None:
        return self.results.get(f"{workload}/{name}")

    def workloads(self) -> list[str]:
        return [w for w in WORKLOADS if any(self.result(w, name) for name in self.contenders)]

    def time(self, workload: str, name: str, moment: Moment = "done") -> Figure:
        """A contender that failed or lost cells gets no credit."""
        result = self.result(workload, name)
        return UNKNOWN if result is None or result.error or result.lost else _time(result, moment)

    def fastest_peer(
        self, workload: str, moment: Moment = "done", *, any_format: bool = False, stage: str | None = None
    ) -> tuple[Figure, str]:
        times = [
            (self.time(workload, name, moment), name)
            for name, contender in self.contenders.items()
            if contender.side == "peer" and (any_format or contender.ends_in_zarr) and stage in (None, contender.stage)
        ]
        known = [(time, name) for time, name in times if time != UNKNOWN]
        if not known:
            return UNKNOWN, ""
        best, name = min(known, key=lambda pair: (pair[0].high, pair[0].low))
        return Figure(min(time.low for time, _ in known), best.high), name

    def markdown(self) -> str:
        sections = {
            "Seconds until the store is complete": self._table(lambda result: caption(result, "done")),
            "Seconds until the writers are free": self._table(lambda result: caption(result, "acked")),
            "MiB stored": self._table(lambda result: f"{result.stored / 2**20:.1f}" if result.stored else "-"),
        }
        for title, group in (("reference", REFERENCE), ("further", FURTHER)):
            if set(group) & set(self.workloads()):
                verdicts = self._verdicts(list(group))
                sections[f"Targets on the {title} workloads"] = table(HEADINGS, (v.row() for v in verdicts))
        return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items())

    def _table(self, cell: Callable[[Result], str]) -> str:
        workloads, rows = self.workloads(), []
        for name, contender in self.contenders.items():
            results = [self.result(workload, name) for workload in workloads]
            if any(results):
                rows.append([contender.label, *(cell(result) if result else "-" for result in results)])
        return table(["", *workloads], rows)

    def _verdicts(self, group: list[str]) -> Iterator[Verdict]:
        unaligned = [workload for workload in group if workload != "aligned"]

        def against(peer: str, name: str) -> Callable[[str], Figure]:
            return lambda w: self.time(w, peer) / self.time(w, name)

        def against_dask(name: str) -> Callable[[str], Figure]:
            return lambda w: self.fastest_peer(w, stage="dask")[0] / self.time(w, name)

        def lead(workload: str, moment: Moment = "done", any_format: bool = False) -> Figure:
            peer, _ = self.fastest_peer(workload, moment, any_format=any_format)
            return peer / self.time(workload, "buffered", moment)

        def mean(what: str, ratio: Callable[[str], Figure], target: float) -> Verdict:
            figure = geometric_mean([ratio(w) for w in unaligned])
            return Verdict(f"{what}, geometric mean", figure, at_least=target, detail=_each(ratio, unaligned))

        def worst(what: str, ratio: Callable[[str], Figure], target: float, pick: Callable[..., float]) -> Verdict:
            figure = Figure(pick(ratio(w).low for w in group), pick(ratio(w).high for w in group))
            at_least, at_most = (target, None) if pick is min else (None, target)
            return Verdict(f"{what}, at worst", figure, at_least, at_most, detail=_each(ratio, group))

        for w in unaligned:
            peer = self.contenders.get(self.fastest_peer(w)[1])
            what = f"Speed of buffered against the fastest correct Zarr peer, {w}"
            yield Verdict(what, lead(w), at_least=2, detail=peer.label if peer else "")
        yield mean("The same", lead, 3.5)
        yield mean("Speed of durable writes against TensorStore's", against("tensorstore", "durable"), 10)
        yield mean("Writers free sooner than under the fastest Zarr peer", lambda w: lead(w, "acked"), 5)
        yield mean("The same with TileDB among the peers", lambda w: lead(w, "acked", any_format=True), 5)
        if "aligned" in group:
            for name, peer_name in (("buffered", "tensorstore-txn"), ("durable", "tensorstore")):
                what = f"Speed of {name} against {self.contenders[peer_name].label}, aligned"
                yield Verdict(what, against(peer_name, name)("aligned"), at_least=1)
        for name, contender in self.contenders.items():
            if contender.side == "ours" and contender.stage == "dask":
                what = f"Speed of {contender.label.removeprefix('zarrjournal, ')} against the fastest dask route"
                yield worst(what, against_dask(name), 1, min)
                if name.endswith("to-zarr"):
                    yield mean("The same", against_dask(name), 2)
        yield worst("Time of 16 writers against 4", against("buffered-16", "buffered"), 1.3, max)
        yield worst("Stored bytes against TensorStore's", self._size_ratio, 1.1, max)

    def _size_ratio(self, workload: str) -> Figure:
        ours, theirs = self.result(workload, "buffered"), self.result(workload, "floor")  # which TensorStore writes
        if ours and theirs and ours.stored and theirs.stored:
            return Figure.exactly(ours.stored / theirs.stored)
        return UNKNOWN


def caption(result: Result, moment: Moment = "done") -> str:
    if result.error:
        return "failed"
    if getattr(result, moment) is None:
        return f"> {result.limit:g} s"
    return _time(result, moment).show("") + (f", {result.lost * 100:.2g}% lost" if result.lost else "")


def _time(result: Result, moment: Moment) -> Figure:
    spent = getattr(result, moment)
    return Figure(result.limit, math.inf) if spent is None else Figure.exactly(spent)


def _each(ratio: Callable[[str], Figure], workloads: list[str]) -> str:
    return ", ".join(f"{workload} {ratio(workload).show('')}" for workload in workloads)
