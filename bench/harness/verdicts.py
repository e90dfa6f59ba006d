"""Measured figures beside their targets, as Markdown."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A number or, where a contender gave up, the bounds that it lies within."""

    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> "Figure":
        return cls(value, value)

    def __truediv__(self, other: "Figure") -> "Figure":
        return Figure(self.low / other.high, self.high / other.low if other.low else math.inf)

    def show(self, unit: str) -> str:
        if self.low == self.high:
            return f"{number(self.low)}{unit}"
        if self.low > 0:
            return f"> {number(self.low)}{unit}"
        return f"< {number(self.high)}{unit}" if self.high < math.inf else "-"


UNKNOWN = Figure(0, math.inf)


def geometric_mean(figures: Sequence[Figure]) -> Figure:
    def mean(values: list[float]) -> float:
        return 0 if 0 in values else statistics.geometric_mean(values)

    return Figure(mean([f.low for f in figures]), mean([f.high for f in figures]))


@dataclass(frozen=True)
class Verdict:
    what: str
    figure: Figure
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "x"
    detail: str = ""

    def row(self) -> list[str]:
        if self.at_least is not None:
            target = f"≥ {self.at_least:g}{self.unit}"
            met, missed = self.figure.low >= self.at_least, self.figure.high < self.at_least
        elif self.at_most is not None:
            target = f"≤ {self.at_most:g}{self.unit}"
            met, missed = self.figure.high <= self.at_most, self.figure.low > self.at_most
        else:
            return [self.what, self.figure.show(self.unit), "", "", self.detail]
        outcome = "met" if met else "**missed**" if missed else "not known"
        return [self.what, self.figure.show(self.unit), target, outcome, self.detail]


HEADINGS = ["What", "Measured", "Target", "Outcome", "Detail"]


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value))) if value else 0}f}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])
