import numpy as np
import pytest

from zarrjournal import InvalidArgumentError
from zarrjournal._arrays.casting import exact

RECORD = [("a", "u1"), ("b", "f4")]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (256, "u1"),
        (-1, "u8"),
        (np.array([1, 300]), "u1"),
        (np.array([2**63], "u8"), "i8"),
        (2.0**63, "i8"),
        (2**70, "i8"),
        (1.5, "i4"),
        ([1, 2.5], "i4"),
        (np.nan, "i4"),
        (np.inf, "i4"),
        (2, "?"),
        (1j, "f8"),
        (1e39, "f4"),
        (70000, "f2"),
        (10**400, "f8"),
        (1e39j, "c8"),
        ("1", "i4"),
        ("1", "f4"),
        (None, "f4"),
        ([1.0, None], "f4"),
        ("abcd", "U3"),
        (np.array(["abcd"]), "U3"),
        (b"abcd", "S3"),
        (1, "U3"),
        (["a", 1], "T"),
        ("a", "O"),
        (np.datetime64("2020-01-01T12"), "M8[D]"),
        ("2020-01-01T12", "M8[D]"),
        (np.datetime64("9999-01-01"), "M8[ns]"),
        (np.timedelta64(1, "D"), "M8[D]"),
        ((300, 1.0), RECORD),
        (np.zeros(1, [("x", "u1"), ("b", "f4")]), RECORD),
        (np.ma.array([1, 2], mask=[0, 1]), "i8"),
    ],
    ids=lambda item: str(item)[:20],
)
def test_refuses_what_would_wrap_or_be_cut(value, dtype):
    with pytest.raises(InvalidArgumentError, match="cannot hold"):
        exact(value, np.dtype(dtype))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (255, "u1"),
        (np.array([0.0, 255.0]), "u1"),
        ([2**63 + 1, 1], "u8"),
        ([2**53 + 1, 1.0], "i8"),
        (1, "?"),
        (0.1, "f4"),
        (2**70, "f4"),
        ([np.nan, np.inf], "f2"),
        (1 + 0j, "c8"),
        (np.array([258], "<u2"), ">u2"),
        ("abc", "U3"),
        (np.array(["ab"], "U9"), "U3"),
        (np.array(["größer"], object), "T"),
        ([b"a\0", b""], "O"),
        (["2020-01-01", "NaT"], "M8[s]"),
        (np.timedelta64(120, "s"), "m8[m]"),
        ([(1, 0.5), (2, 1.5)], RECORD),
        ([], "u1"),
    ],
    ids=lambda item: str(item)[:20],
)
def test_keeps_what_fits(value, dtype):
    result = exact(value, np.dtype(dtype))
    assert result.dtype == np.dtype(dtype)
    np.testing.assert_array_equal(result, np.array(value, dtype))
