"""Casts that refuse to wrap or cut a value. Floats may round."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrjournal.errors import InvalidArgumentError


def exact(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return `value` as an array of `dtype`, without a copy if it is one."""
    if type(value) is np.ndarray and value.dtype == dtype and dtype.kind != "O":
        return value
    try:
        if np.ma.is_masked(value):
            raise ValueError("it has masked cells; use its .filled()")
        with np.errstate(all="ignore"):
            return _cast(value, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidArgumentError(f"an array of {dtype} cannot hold this value: {error}") from None


def _cast(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.names:
        return _records(value, dtype)
    if dtype.kind in "USTO":
        return _text(value, dtype)
    source = np.asarray(value)
    if source.dtype == dtype:
        return source
    if dtype.kind in "biu":
        # NumPy makes floats of a list that mixes large integers with others, and loses their last digits.
        mixed = source.dtype.kind == "f" and isinstance(value, list | tuple)
        return _integers(np.asarray(value, object) if mixed else source, dtype)
    if dtype.kind in "fc":
        return _floats(source, dtype)
    if dtype.kind in "mM":
        return _times(source, dtype)
    if source.dtype.kind not in "SV" or source.dtype.itemsize != dtype.itemsize:
        raise TypeError(f"it has type {source.dtype}")
    return source.view(dtype)


def _require(fits: Any, source: NDArray[Any]) -> None:
    if not np.all(fits):
        raise ValueError(str(source[~np.asarray(fits, bool)].flat[0]))


def _real(source: NDArray[Any]) -> NDArray[Any]:
    if source.dtype.kind == "c":
        _require(source.imag == 0, source)
        return source.real
    if source.dtype.kind not in "biufO":
        raise TypeError(f"it has type {source.dtype}")
    return source


def _integers(source: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    source = _real(source)
    if source.size and not np.can_cast(source.dtype, dtype):
        if source.dtype.kind == "f":
            _require((np.rint(source) == source) & np.isfinite(source), source)
        elif source.dtype.kind == "O":
            _require(source % 1 == 0, source)
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        for extreme in (source.min(), source.max()):
            if not low <= int(extreme) <= high:
                raise ValueError(str(extreme))
    return source.astype(dtype)


def _floats(source: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if source.dtype.kind == "O":
        source = np.asarray(source + 0).astype(complex)  # adding refuses text and None, which astype would take
    if dtype.kind == "f" or source.dtype.kind != "c":
        source = _real(source)
    result = source.astype(dtype)
    if not np.can_cast(source.dtype, dtype) and not np.isfinite(result).all():
        _require(np.isfinite(result) == np.isfinite(source), source)
    return result


def _times(source: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if source.dtype.kind in "iu":
        return _integers(source, np.dtype(np.int64)).astype(dtype)
    if source.dtype.kind in "USO":
        source = source.astype(f"{dtype.kind}8")
    if source.dtype.kind != dtype.kind:
        raise TypeError(f"it has type {source.dtype}")
    result = source.astype(dtype)
    _require((result.astype(source.dtype) == source) | np.isnat(source), source)
    return result


def _text(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Fixed or variable-length strings or bytes. An object array holds bytes."""
    wanted, kinds = (str, "UT") if dtype.kind in "UT" else (bytes, "S")
    source = np.asarray(value) if hasattr(value, "dtype") else np.asarray(value, object)
    if source.dtype.kind not in kinds:
        source = source.astype(object)
        for cell in source.flat:
            if not isinstance(cell, wanted):
                raise TypeError(f"{cell!r} is not {wanted.__name__}")
    result = source.astype(dtype)
    if dtype.kind in "US":
        _require(result == source, source)
    return result


def _records(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    names = dtype.names or ()
    if not getattr(getattr(value, "dtype", None), "names", None):
        value = np.array(value, [(name, object) for name in names])
    source = np.asarray(value)
    if set(source.dtype.names or ()) != set(names):
        raise TypeError(f"it has the fields {source.dtype.names}")
    result = np.empty(source.shape, dtype)
    for name in names:
        result[name] = _cast(source[name], dtype[name])
    return result
