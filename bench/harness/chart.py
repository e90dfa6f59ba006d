"""The chart for the README: a panel of bars for each reference workload."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.standings import Standings, caption
from harness.workloads import REFERENCE

_LEFT_OUT = {"buffered-16", "go-durable", "xarray-store", "xarray-to-zarr"}
_COLOURS = {"floor": "#c9ced6", "ours": "#1769aa", "peer": "#7d8590"}
_LOST = "#d1495b"
_COLUMNS = 3
_REACH = 4  # an axis ends at this many times the fastest peer, so that slow ones do not flatten the rest


def draw(standings: Standings, file: Path) -> None:
    workloads = [w for w in standings.workloads() if w in REFERENCE]
    names = [n for n in standings.contenders if n not in _LEFT_OUT and any(standings.result(w, n) for w in workloads)]
    if not names:
        return
    rows = -(-len(workloads) // _COLUMNS)
    figure = Figure(figsize=(12, 0.7 + rows * (0.9 + 0.22 * len(names))), layout="constrained")
    figure.suptitle("Seconds for 4 processes to fill one array, compaction included (less is better)", weight="bold")
    panels = list(figure.subplots(rows, _COLUMNS, sharey=True, squeeze=False).flat)
    for panel, workload in zip(panels, workloads, strict=False):
        _draw_panel(panel, standings, workload, names)
    for panel in panels[len(workloads) :]:
        panel.set_visible(False)
    panels[0].set_yticks(range(len(names)), [standings.contenders[name].label for name in names])
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    figure.supxlabel("A pointed bar goes on beyond its panel, or gave up. A red one lost cells.", fontsize=9)
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None})


def _draw_panel(panel: Axes, standings: Standings, workload: str, names: list[str]) -> None:
    results = {row: result for row, name in enumerate(names) if (result := standings.result(workload, name))}
    lengths = {row: 0 if result.error else result.done or result.limit for row, result in results.items()}
    edge = min(max(lengths.values(), default=0), _REACH * standings.fastest_peer(workload)[0].high) or 1
    for row, result in results.items():
        side, length = standings.contenders[names[row]].side, min(lengths[row], edge)
        point = 0.03 * edge if not result.error and (result.done is None or result.done > edge) else 0
        xs, ys = [0, length, length + point, length, 0], [row + dy for dy in (-0.38, -0.38, 0, 0.38, 0.38)]
        panel.fill(xs, ys, color=_LOST if result.lost else _COLOURS[side], linewidth=0)
        weight = "bold" if side == "ours" else "normal"
        panel.text(length + point + 0.02 * edge, row, caption(result), va="center", fontsize=9, weight=weight)
    work = REFERENCE[workload]
    block, chunks = ("x".join(map(str, shape)) for shape in (work.block, work.stored_chunks))
    panel.set_title(f"{workload}\n{block} into {chunks}", loc="left", fontsize=10)
    panel.set_xlim(0, 1.55 * edge)
    panel.set_xticks([])
    panel.tick_params(left=False)
    panel.spines[["top", "right", "bottom"]].set_visible(False)
