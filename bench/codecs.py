#!/usr/bin/env python3
"""Compare the Go codecs with numcodecs on one core, in one run.

Speeds are multiples of numcodecs' (more is better), and size is a multiple of its size (less is better).
`decode` reads what numcodecs stored. `own` reads what Go stored, against numcodecs reading its own.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np

CODECS: dict[str, dict[str, Any]] = {
    "zstd": {"id": "zstd", "level": 0},
    "blosc-lz4": {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
    "blosc-lz4-bits": {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 2},
    "blosc-zstd": {"id": "blosc", "cname": "zstd", "clevel": 5, "shuffle": 1},
    "gzip": {"id": "gzip", "level": 5},
}
CHUNKS = 8  # of each kind: a processor learns the branches of one chunk that it sees again and again
ROUNDS = 7


def make_chunks(seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    sources = sorted(Path(argparse.__file__).parent.glob("*.py"))[seed::CHUNKS]

    def waves(*shape: int, noise: float = 0.05) -> np.ndarray:
        axes = np.ix_(*(np.arange(n) for n in shape))
        smooth = sum(np.sin(seed + axis / (17 + 9 * i)) for i, axis in enumerate(axes))
        return np.asarray(smooth + random.normal(0, noise, shape))

    return {
        "float32 4 MiB": (np.round((waves(64, 128, 128) + 10) * 256) / 256).astype("f4"),
        "uint16 512 KiB": ((waves(512, 512) + 4) * 400).astype("u2"),
        "uint8 256 KiB": ((waves(64, 64, 64) + 4) * 25).astype("u1"),
        "uint8 32 KiB": ((waves(32, 32, 32) + 4) * 25).astype("u1"),
        "smooth float64": waves(256, 512, noise=0),
        "labels": (waves(512, 512, noise=0) * 2 + 5).astype("u4"),
        "sparse": (random.random(1 << 18) * random.binomial(1, 0.01, 1 << 18)).astype("f4"),
        "text": np.frombuffer(b"".join(source.read_bytes() for source in sources), "u1"),
        "random": random.integers(0, 256, 1 << 20, "u1"),
    }


def best_ns(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=ROUNDS)) * 1e9


def time_numcodecs(config: dict[str, Any], chunks: list[np.ndarray], folder: Path) -> tuple[float, float, int]:
    """Save the case for Go. Return the nanoseconds to encode and to decode, and the stored size."""
    codec = numcodecs.get_codec(config)
    stored = [codec.encode(chunk) for chunk in chunks]
    folder.mkdir()
    for i, chunk in enumerate(chunks):
        (folder / f"{i}.raw").write_bytes(chunk.tobytes())
        (folder / f"{i}.theirs").write_bytes(stored[i])
    room = np.empty(max(chunk.nbytes for chunk in chunks), "u1")

    def encode() -> None:
        for chunk in chunks:
            codec.encode(chunk)

    def decode() -> None:
        for chunk, data in zip(chunks, stored, strict=True):
            codec.decode(data, out=room[: chunk.nbytes])

    return best_ns(encode), best_ns(decode), sum(map(len, stored))


def time_go(folder: Path) -> dict[tuple[int, str], tuple[float, float]]:
    """Return the best nanoseconds and the stored size, by case and step."""
    command = ["go", "test", "./zarr/codec", "-run=^$", "-bench=Files", "-cpu=1"]
    output = subprocess.check_output(
        [*command, "-benchtime=1x", f"-count={ROUNDS}"],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"ZJ_CODEC_CASES": str(folder)},
        text=True,
    )
    best: dict[tuple[int, str], tuple[float, float]] = {}
    for case, step, ns, stored in re.findall(r"Files/(\d+)/(\w+)\s+\d+\s+(\S+) ns/op\s+(\S+) stored", output):
        key, result = (int(case), step), (float(ns), float(stored))
        best[key] = min(best.get(key, result), result)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CODECS, default=["zstd", "blosc-lz4"])
    names = parser.parse_args().only
    numcodecs.blosc.use_threads = False
    sets = [make_chunks(seed) for seed in range(CHUNKS)]
    cases = [(name, kind, [each[kind] for each in sets]) for name in names for kind in sets[0]]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        listed = [{"Config": CODECS[name], "ItemSize": chunks[0].itemsize} for name, _, chunks in cases]
        (folder / "cases.json").write_text(json.dumps(listed))
        theirs = [time_numcodecs(CODECS[name], chunks, folder / str(i)) for i, (name, _, chunks) in enumerate(cases)]
        ours = time_go(folder)
    print(f"{'codec':15} {'data':15} {'encode':>7} {'decode':>7} {'own':>7} {'size':>7}")
    for i, ((name, kind, _), (encode_ns, decode_ns, stored)) in enumerate(zip(cases, theirs, strict=True)):
        our_ns, our_size = ours[i, "encode"]
        ratios = encode_ns / our_ns, decode_ns / ours[i, "theirs"][0], decode_ns / ours[i, "ours"][0], our_size / stored
        print(f"{name:15} {kind:15}", *(f"{ratio:7.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
