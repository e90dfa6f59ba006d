"""Refusing a sample that does not fit the stored AnnData, before anything is written."""

from collections.abc import Iterable, Mapping
from typing import Any

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from zarrjournal._writers.obs.sample import Sample
from zarrjournal._writers.obs.trees import StoredTree, in_memory
from zarrjournal.errors import InvalidArgumentError, UnsupportedError


def check(tree: StoredTree, sample: Sample) -> None:
    if tree.attributes("").get("encoding-type") != "anndata":
        raise InvalidArgumentError(f"{'/' + tree.root!r} holds something other than an AnnData: choose another path")
    if pairwise := [f"obsp/{name}" for name in tree.members("obsp")]:
        raise UnsupportedError(
            f"cannot append: the store has {pairwise}, and a pairwise matrix cannot grow. "
            "Delete it from the store, and compute it again once all samples are appended"
        )
    stored = [f"{folder}/{name}" for folder in ("layers", "obsm") for name in tree.members(folder)]
    stored += [name for name in ("obs", "X", "raw/X") if tree.attributes(name).get("encoding-type", "null") != "null"]
    _check_names(stored, [*sample.tables, *sample.matrices])
    for name, table in sample.tables.items():
        if (attributes := tree.attributes(name)).get("encoding-type") != "dataframe":
            raise InvalidArgumentError(f"cannot append {name!r}: it is a table in the data, but not in the store")
        _check_names(*([f"{name}/{column}" for column in each] for each in (attributes["column-order"], table.columns)))
    for name, elem in sample.shared.items():
        _check_shared(tree, name, elem)


def _check_names(stored: Iterable[str], given: Iterable[str]) -> None:
    if lacking := sorted({*stored} - {*given}):
        raise InvalidArgumentError(f"cannot append: the data lacks {lacking}, which must grow too. Add that to it")
    if extra := sorted({*given} - {*stored}):
        raise InvalidArgumentError(
            f"cannot append: the store lacks {extra}. Delete that from the data, or first add it with write_elem"
        )


def _check_shared(tree: StoredTree, name: str, elem: Any) -> None:
    node = tree.hierarchy.node(tree.path(name))
    if node is None:
        difference: str | None = "the store has none"
    else:
        # Lists, tuples and scalars come back as other types.
        given = elem if isinstance(elem, pd.DataFrame) else anndata.io.read_elem(in_memory(name, elem, 3))
        difference = _difference(anndata.io.read_elem(node), given)
    if difference is not None:
        way_out = (
            "Give the data the store's variables in the store's order, and the same columns"
            if name in ("var", "raw/var")
            else "Delete it from the data, or move it to obs if it differs between samples"
        )
        raise InvalidArgumentError(f"cannot append: {name!r} differs from the store's: {difference}. {way_out}")


def _difference(stored: Any, given: Any) -> str | None:
    """Describe the first difference in values. Their types do not count."""
    if isinstance(stored, pd.DataFrame) and isinstance(given, pd.DataFrame):
        if (found := _difference(stored.index, given.index)) is not None:
            return f"in its index, {found}"
        return _difference(dict(stored.items()), dict(given.items()))
    if isinstance(stored, Mapping) and isinstance(given, Mapping):
        if odd := sorted(map(str, stored.keys() ^ given.keys())):
            return f"only one of them has {odd}"
        differences = ((name, _difference(stored[name], given[name])) for name in stored)
        return next((f"in {name!r}, {found}" for name, found in differences if found is not None), None)
    if np.shape(stored) != np.shape(given):
        return f"the data has shape {np.shape(given)} where the store has {np.shape(stored)}"
    if scipy.sparse.issparse(stored) or scipy.sparse.issparse(given):
        return "their cells differ" if (scipy.sparse.csr_array(stored) != scipy.sparse.csr_array(given)).nnz else None
    old, new = (np.asarray(each, object).ravel() for each in (stored, given))
    absent = pd.isna(old) | pd.isna(new)
    differs = pd.isna(old) != pd.isna(new)
    differs[~absent] = old[~absent] != new[~absent]
    if not differs.any():
        return None
    at = int(differs.argmax())
    return f"the data has {new[at]!r} where the store has {old[at]!r}" + (f", at position {at}" if len(old) > 1 else "")
