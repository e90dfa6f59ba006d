"""Seeded arrays of the kinds that people store, each with a random type, shape and structure."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Random = np.random.Generator
Shape = tuple[int, ...]


def pick[T](random: Random, choices: Sequence[T]) -> T:
    return choices[int(random.integers(len(choices)))]


def between(random: Random, least: float, most: float) -> float:
    """Return a number of any magnitude in a range."""
    return float(np.exp(random.uniform(np.log(least), np.log(most))))


def field(random: Random, shape: Shape, smoothness: float) -> NDArray[np.float64]:
    """Return noise with a deviation of 1, whose amplitude falls as a power of the frequency."""
    spectrum = np.fft.rfftn(random.standard_normal(shape, "f4"))
    frequencies = np.ix_(*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1]))
    spectrum /= ((sum(f * f for f in frequencies) + 1e-4) ** (smoothness / 2)).astype("f4")
    cells = np.fft.irfftn(spectrum, shape, range(len(shape))).astype("f8")
    return np.asarray((cells - cells.mean()) / cells.std())


def labels(random: Random, shape: Shape) -> NDArray[Any]:
    """Boxes, or boxes with wavy borders, numbered in order or at random, now and then on a background."""
    dtype = pick(random, ["u1", "u2", "u4", "u4", "u8", "u8"])
    side, waves = int(between(random, 4, 64)), pick(random, [0, 0, 1, 4])
    bend = waves * field(random, shape, 4) + 64 if waves else 0
    number: Any = 0
    for axis, length in zip(np.indices(shape, sparse=True), shape, strict=True):
        number = number * (length // side + 2) + ((axis + bend) // (side + pick(random, [0, 0, 3]))).astype("i8")
    count = number.max() + 1
    ids = pick(random, [np.arange(1, count + 1), random.integers(1, 257, count), random.integers(1, 1 << 62, count)])
    return np.asarray((ids * (random.random(count) < pick(random, [1, 1, 0.5, 0.1]))).astype(dtype)[number])


def masks(random: Random, shape: Shape) -> NDArray[Any]:
    cells = np.greater(field(random, shape, pick(random, [0, 1, 2, 4])), np.float64(random.uniform(0, 2.5)))
    return np.asarray(cells).astype(pick(random, ["?", "?", "u1", "i4", "f4"]))


def counts(random: Random, shape: Shape) -> NDArray[Any]:
    rate = between(random, 0.003, 300) * np.exp(pick(random, [0, 1]) * field(random, shape, 2))
    return np.asarray(random.poisson(rate)).astype(pick(random, ["u1", "u2", "i4", "i8", "f4", "f8"]))


def model_output(random: Random, shape: Shape) -> NDArray[Any]:
    """A smooth field, perhaps rounded, packed, mostly zero like rain, or missing over land."""
    cells = field(random, shape, random.uniform(1.5, 4))
    dtype = pick(random, ["f4", "f4", "f4", "f8", "i2", "f2"])
    cells = np.maximum(cells - random.uniform(0, 1.5), 0) if random.random() < 0.3 else 280 + 10 * cells
    if dtype == "i2":
        return np.asarray((cells - cells.mean()) * between(random, 3, 300)).astype(dtype)
    if random.random() < 0.5:
        step = pick(random, [1, 0.1, 0.01, 1 / 16, 1 / 256])
        cells = np.round(cells / step) * step
    if random.random() < 0.3:
        cells[..., np.greater(field(random, shape[-2:], 3), np.float64(0.3))] = np.nan
    return cells.astype(dtype)


def photographs(random: Random, shape: Shape) -> NDArray[Any]:
    """Light with the spectrum of a natural scene and a sensor's noise, in grey or in interleaved colours."""
    dtype, white = pick(random, [("u1", 255), ("u1", 255), ("u2", 4095)])
    light = 0.4 + random.uniform(0.05, 0.3) * field(random, shape, random.uniform(1, 3))
    if random.random() < 0.5:
        light = np.repeat(light, 3, -1)[..., : shape[-1]] * np.resize([1, 0.9, 0.7], shape[-1])
    noise = random.normal(0, between(random, 0.0005, 0.02), shape)
    return np.asarray(np.clip(light + noise, 0, 1) * white).astype(dtype)


def repeated_frames(random: Random, shape: Shape) -> NDArray[Any]:
    frame = pick(random, [model_output, model_output, photographs, counts])(random, shape[1:] or (shape[0] // 9,))
    return np.resize(frame, shape)


def changing_frames(random: Random, shape: Shape) -> NDArray[Any]:
    """Frames in which a few pixels differ, from the first frame or from the one before."""
    frames, share, drifts = repeated_frames(random, shape), between(random, 0.001, 0.2), random.random() < 0.5
    changed = np.less(random.random(shape), np.float64(share))
    frames[changed] = random.choice(frames.ravel(), changed.sum())
    for i in range(1, shape[0] if drifts and len(shape) > 1 else 0):
        frames[i] = np.where(changed[i], frames[i], frames[i - 1])
    return frames


def coordinates(random: Random, shape: Shape) -> NDArray[Any]:
    """Evenly spaced values along one axis and broadcast along the others, or running through all cells."""
    dtype = pick(random, ["f4", "f8", "i4", "i8"])
    start, step = pick(random, [(0, 1), (-90, 0.25), (3.7, 0.01)] if "f" in dtype else [(0, 1), (10**9, 60), (5, 3)])
    index = pick(random, [*np.indices(shape, sparse=True), np.arange(np.prod(shape)).reshape(shape)])
    return np.broadcast_to(start + step * index, shape).astype(dtype)


def text(random: Random, shape: Shape) -> NDArray[Any]:
    """Identifiers, barcodes, categories or sentences, of variable or of fixed length."""
    count = max(int(np.prod(shape)) // 12, 1)
    letters = np.array(list("eeeettaaooiinnsshrdlcumwfgypbvk"))
    words = ["".join(random.choice(letters, n)) for n in random.integers(2, 11, int(between(random, 5, 5000)))]
    common = random.zipf(1.3, (count, 4)) % len(words)
    spell: Callable[[int], str] = pick(
        random,
        [
            lambda i: f"{words[0]}-{i:09d}-{words[1]}",
            lambda i: "".join("ACGT"[hash((i, n)) >> 9 & 3] for n in range(12)) + "-1",
            lambda i: words[common[i, 0]],
            lambda i: " ".join(words[n] for n in common[i]),
        ],
    )
    strings = np.array([spell(i) for i in range(count)])
    return strings if random.random() < 0.3 else strings.astype(np.dtypes.StringDType())


KINDS = [labels, masks, counts, model_output, photographs, repeated_frames, changing_frames, coordinates, text]


def generate(seed: int) -> tuple[str, NDArray[Any]]:
    """Return a kind's name and an array of 2,000 to 4,000,000 cells, to be stored as one chunk."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    cells = between(random, *pick(random, [(2e3, 5e4), (5e4, 1e6), (5e4, 1e6), (5e5, 4e6)]))
    frames = int(between(random, 2, 64))
    side = max(int((cells / frames) ** 0.5), 4)
    shapes = [(int(cells),), (int(cells**0.5),) * 2, (int(cells ** (1 / 3)),) * 3, *[(frames, side, side)] * 2]
    shape = pick(random, shapes)
    if random.random() < 0.5:
        shape = tuple(1 << round(np.log2(length)) for length in shape)
    return kind.__name__.replace("_", " "), kind(random, shape)
