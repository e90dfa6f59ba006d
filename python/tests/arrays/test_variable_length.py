import random

import numpy as np
import pytest

from zarrjournal._arrays import variable_length

STRINGS = np.dtypes.StringDType()


@pytest.mark.parametrize("longest", [0, 1, 8, 31, 32, 33, 127, 128, 129, 400])
@pytest.mark.parametrize("letters", ["ab", "\0", "\0\0\0\0\0\0\0\0\0a", "\0\x01", "aé漢😀 \0"])
def test_strings_travel_as_their_size_and_their_bytes(letters, longest):
    rng = random.Random(f"{letters}{longest}")
    short = ["".join(rng.choices(letters, k=rng.randint(0, min(longest, 7)))) for _ in range(4500)]
    for at in rng.sample(range(len(short)), 3):
        short[at] = "".join(rng.choices(letters, k=longest))
    cells = np.array(short, STRINGS).reshape(90, 50).T
    encoded = variable_length.encode(cells, STRINGS)
    wanted = [text.encode() for text in cells.ravel().tolist()]
    assert encoded == b"".join(len(text).to_bytes(4, "little") + text for text in wanted)
    assert variable_length.decode(memoryview(encoded), cells.size, STRINGS).tolist() == cells.ravel().tolist()
