"""Decodes batches of frames with libzstd, for fuzz_test.go.

A batch is a count, and then each frame and what it should hold, each after its length. The answer is
one line: "ok", or what is wrong with the first bad frame.
"""

import sys

from numcodecs.zstd import decompress

read = sys.stdin.buffer.read


def read_bytes() -> bytes:
    return read(int.from_bytes(read(4), "little"))


def judge(batch: list[tuple[bytes, bytes]]) -> str:
    for number, (frame, expected) in enumerate(batch):
        try:
            if decompress(frame) != expected:
                return f"frame {number} holds other bytes"
        except RuntimeError as error:
            return f"frame {number}: {error}"
    return "ok"


while count := int.from_bytes(read(4), "little"):
    print(judge([(read_bytes(), read_bytes()) for _ in range(count)]), flush=True)
