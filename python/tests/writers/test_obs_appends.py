"""Appending AnnData along obs, and reading the result with plain anndata."""

from concurrent.futures import ThreadPoolExecutor

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from writer_support import refused

import zarrjournal
from zarrjournal._writers.obs import append as appending
from zarrjournal._writers.obs import sample as sampling
from zarrjournal._writers.obs.rows import Rows
from zarrjournal._writers.obs.trees import NewTree

GENES = pd.DataFrame({"kind": pd.Categorical([*"abab"]), "mean": [1, np.nan, 3, 4]}, index=[*"wxyz"])


@pytest.fixture(params=["one write", "job"])
def way(request, monkeypatch):
    if request.param == "job":
        monkeypatch.setattr(appending, "RESENT_BYTES", 0)
        monkeypatch.setattr(sampling, "_BAND_CELLS", 8)


def small(number, rows=3, **elements):
    rng = np.random.default_rng(number)
    obs = pd.DataFrame({"sample": pd.Categorical([f"s{number}"] * rows)}, [f"{number}-{row}" for row in range(rows)])
    matrix = scipy.sparse.csr_matrix(rng.poisson(0.7, (rows, 4)).astype("f4"))
    return anndata.AnnData(**{"X": matrix, "obs": obs, "var": GENES.copy()} | elements)


def full(number, rows=3):
    adata, rng = small(number, rows), np.random.default_rng(number)
    adata.obs["type"] = pd.Categorical(rng.choice(["B", "T", f"rare{number}", None], rows))
    adata.obs["depth"] = rng.random(rows)
    adata.obs["note"] = [f"é{row}" for row in range(rows)]
    adata.obs["age"] = pd.array([None, *range(rows - 1)], "Int64")
    adata.obs["passed"] = rng.random(rows) < 0.5
    adata.layers["dense"] = rng.integers(9, size=(rows, 4))
    adata.layers["nothing"] = scipy.sparse.csr_matrix((rows, 4), dtype="i4")
    adata.obsm["cube"] = rng.random((rows, 2, 3))
    adata.obsm["table"] = pd.DataFrame({"well": pd.Categorical([number] * rows)}, adata.obs_names)
    adata.varm["loadings"] = np.eye(4)[:, :2]
    adata.uns["study"] = {"name": "atlas", "doses": [1, 2]}
    adata.raw = small(number + 100, rows)
    return adata


def append(adata, store, **options):
    return zarrjournal.to_zarr(adata, store, append_dim="obs", **options)


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else np.asarray(matrix)


def check(store, samples, path=""):
    """Compare the plain store with the samples, in order."""
    store.compact()
    found = anndata.read_zarr(f"{store.location}/{path}")
    assert found.n_obs == sum(each.n_obs for each in samples)
    pd.testing.assert_frame_equal(found.var.astype(object), GENES.astype(object), check_index_type=False)

    def elements(adata):
        raw = {} if adata.raw is None else {"raw": adata.raw.X}
        return {"obs": adata.obs, **adata.layers, **adata.obsm, **raw}

    assert elements(found).keys() == elements(samples[0]).keys()
    for name, elem in elements(found).items():
        parts = [elements(each)[name] for each in samples]
        if isinstance(elem, pd.DataFrame):
            expected = pd.concat([part.astype(object) for part in parts])
            pd.testing.assert_frame_equal(elem.astype(object), expected, check_index_type=False)
        else:
            np.testing.assert_array_equal(dense(elem), np.concatenate([*map(dense, parts)]), err_msg=name)
    assert store.jobs() == []
    return found


def test_samples_with_every_kind_of_element(store, way, zarr_format):
    samples = [full(1), full(2, rows=5)]
    assert [append(each, store, path="g/cells", zarr_format=zarr_format) for each in samples] == [
        slice(0, 3),
        slice(3, 8),
    ]
    found = check(store, samples, "g/cells")
    assert found.obs.dtypes.map(str).tolist() == samples[0].obs.dtypes.map(str).tolist()
    assert (found.X.format, found.X.dtype, found.uns["study"]["name"]) == ("csr", "f4", "atlas")
    np.testing.assert_array_equal(found.varm["loadings"], samples[0].varm["loadings"])


def test_workers_at_once_create_the_store_and_each_key_counts_once(store, way):
    samples = [small(number, rows=1 + number) for number in range(5)]
    with ThreadPoolExecutor(5) as pool:
        places = [*pool.map(lambda n: append(samples[n], store, key=f"sample-{n}"), [0, 0, 1, 2, 3, 4, 2])]
    assert (places[0], places[3]) == (places[1], places[6])
    check(store, [samples[n] for n in np.argsort([place.start for place in places[1:6]])])


@pytest.mark.parametrize("exists", [False, True])
def test_a_worker_that_loses_a_race_computes_nothing_twice(store, way, blocks, monkeypatch, exists):
    samples = [small(0)] * exists + [small(1), small(2), small(3)]
    if exists:
        append(samples[0], store)
    rivals, seam = samples[-3:-1], Rows.seam

    def overtaken(rows, start, sizes):
        made = seam(rows, start, sizes)
        if rivals and rows._sample.tables["obs"].index[0] == "3-0":
            append(rivals.pop(0), store)
        return made

    monkeypatch.setattr(Rows, "seam", overtaken)
    lazy = small(3, X=blocks.wrap(da.from_array(samples[-1].X, chunks=(2, 4), asarray=False)))
    assert append(lazy, store).start == 3 * (len(samples) - 1)
    assert len(blocks.computed) == 2
    check(store, samples)


def test_a_first_sample_may_be_overtaken_while_it_plans_the_arrays(store, way, monkeypatch):
    rivals, plan = [small(1)], NewTree.__init__

    def overtaken(*arguments):
        if rivals:
            append(rivals.pop(), store)
        plan(*arguments)

    monkeypatch.setattr(NewTree, "__init__", overtaken)
    assert append(small(2), store) == slice(3, 6)
    check(store, [small(1), small(2)])


@pytest.mark.parametrize("rival", [{"X": np.ones((3, 4), "f8")}, {"var": GENES[::-1]}], ids=["dense", "other var"])
def test_a_first_sample_that_loses_a_race_is_checked_against_the_winner(store, way, monkeypatch, rival):
    rivals, seam = [small(1, **rival)], Rows.seam

    def overtaken(rows, start, sizes):
        if rivals:
            append(rivals.pop(), store)
        return seam(rows, start, sizes)

    monkeypatch.setattr(Rows, "seam", overtaken)
    if "var" in rival:
        with pytest.raises(zarrjournal.InvalidArgumentError, match="'var' differs"):
            append(small(2), store)
        assert (anndata.io.read_elem(zarr.open_group(store)).var_names[0], store.jobs()) == ("z", [])
    else:
        append(small(2), store)
        check(store, [small(1, **rival), small(2)])


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_a_store_of_plain_anndata_grows_past_its_narrow_types(path, way):
    first = small(0)
    first.obs["label"] = ["a", "a", "b"]  # anndata stores these as categories
    first.X.indptr = first.X.indptr.astype("i1")
    first.copy().write_zarr(path)
    zarr.open_group(path, use_consolidated=False)["X"].create_array("indptr", data=first.X.indptr, overwrite=True)
    zarr.consolidate_metadata(path)
    many = small(1, rows=200)
    many.obs["label"] = [f"label{row}" for row in range(200)]
    with zarrjournal.open(path) as store:
        append(first, store, key="again")
        append(many, store)
        assert append(first, store, key="again") == slice(3, 6)
        check(store, [first, first, many])


@pytest.mark.parametrize("first", [np.asarray, scipy.sparse.csc_matrix], ids=["dense", "csc"])
def test_matrices_take_the_form_of_the_first(store, first):
    values = np.arange(12, dtype="f4").reshape(3, 4) % 3
    forms = [first, np.asarray, scipy.sparse.csr_array, lambda x: da.from_array(x, 2), lambda x: x.astype("i8")]
    forms.append(lambda x: da.from_array(x, 2).map_blocks(scipy.sparse.csr_matrix))
    for number, form in enumerate(forms):
        append(small(number, X=form(values)), store, chunks="auto" if number else (2, 3)[: 1 + (first is np.asarray)])
    check(store, [small(number, X=values) for number in range(len(forms))])


def test_samples_are_appended_from_their_files(store, tmp_path):
    for number in range(2):
        small(number).write_h5ad(tmp_path / f"{number}.h5ad")
    append(anndata.read_h5ad(tmp_path / "0.h5ad", backed="r"), store)
    append(anndata.experimental.read_lazy(tmp_path / "1.h5ad"), store)
    assert append(small(2)[:0], store) == slice(6, 6)
    append(small(3)[1:], store)
    check(store, [small(0), small(1), small(3)[1:]])


def test_a_key_is_known_after_the_store_has_changed_and_refuses_other_data(store):
    append(small(1), store, key="one")
    zarrjournal.write_elem(store, "obs/cluster", np.arange(3))
    lazy = small(1, X=da.from_array(small(1).X, chunks=(2, 4), asarray=False))
    assert append(lazy, store, key="one") == slice(0, 3)
    for other in small(1, X=small(1).X * 2), small(1, obs=small(2).obs), small(1, rows=4):
        with refused(store, "other data", zarrjournal.ConflictError):
            append(other, store, key="one")


def test_a_call_that_fails_leaves_nothing(store, way, blocks):
    with blocks.failing_after(1):
        append(small(1, layers={"lazy": blocks.wrap(da.ones((3, 4), chunks=2))}), store, key="one")
    assert (store._client.keys(""), store.jobs()) == ([], [])


def test_appends_in_a_job_show_at_its_commit(store, way):
    with store.job("batch") as job:
        for number in 1, 2, 1:
            append(small(number), job, key=f"sample-{number}")
        assert store._client.keys("") == []
    check(store, [small(1), small(2)])


def test_ordered_categories_keep_their_order(store):
    def staged(number, *stages):
        return small(number, obs=small(number).obs.assign(stage=pd.Categorical([stages[-1]] * 3, stages, ordered=True)))

    samples = [staged(1, "I", "III"), staged(2, "III"), staged(3, "I", "III", "IV")]
    for each in samples:
        append(each, store)
    with refused(store, "do not keep to the order"):
        append(staged(4, "I", "II", "III", "IV"), store)
    assert check(store, samples).obs["stage"].max() == "IV"


def test_what_does_not_fit_is_refused_by_name(store, way):
    append(small(0, X=np.ones((3, 4), "i4"), obsm={"pca": np.ones((3, 2))}, uns={"study": "atlas"}), store)
    obs = small(1).obs
    cases = [
        (
            {"var": GENES[::-1]},
            "'var' differs from the store's: in its index, the data has 'z' where the store has 'w'",
        ),
        ({"var": GENES.assign(mean=2.0)}, "'var' differs from the store's: in 'mean'"),
        ({"var": GENES.assign(more=1)}, r"'var' differs .* only one of them has \['more'\]"),
        ({"uns": {"study": "other"}}, "'uns/study' differs"),
        ({"varp": {"links": np.eye(4)}}, "'varp/links' differs from the store's: the store has none"),
        ({"obs": obs.assign(more=1)}, r"the store lacks \['obs/more'\]"),
        ({"obs": obs[[]]}, r"the data lacks \['obs/sample'\]"),
        ({"obs": obs.assign(sample=7)}, "'obs/sample/categories'.*7 is not str"),
        ({"obsm": {}}, r"the data lacks \['obsm/pca'\]"),
        ({"obsm": {"pca": np.ones((3, 5))}}, r"'obsm/pca': its rows have shape \(5,\)"),
        ({"raw": small(1)}, r"the store lacks \['raw/X'\]"),
        ({"X": np.full((3, 4), 0.5)}, "'X'.*cannot hold this value: 0.5"),
        ({"obsp": {"graph": np.eye(3)}}, r"\['obsp/graph'\]: a pairwise matrix"),
    ]
    for change, cause in cases:
        with refused(store, cause, zarrjournal.JournalError):
            append(small(1, **{"obsm": {"pca": np.ones((3, 2))}} | change), store)


def test_a_store_that_cannot_grow_is_refused_by_name(store):
    zarrjournal.to_zarr(small(0, X=small(0).X.tocsc()), store, "csc")
    zarrjournal.to_zarr(small(0, obsp={"graph": np.eye(3)}), store, "graph")
    zarrjournal.to_zarr(small(0, X=np.ones((3, 4))), store, "uneven")
    zarr.open_array(store, path="uneven/X").resize((2, 4))
    causes = {
        "csc": "'X', which the store has as csc",
        "graph": "obsp/graph",
        "": "other than an AnnData",
        "uneven": "3 rows",
    }
    for path, cause in causes.items():
        with refused(store, cause, zarrjournal.JournalError):
            append(small(1), store, path=path)
    with refused(store, 'grows along "obs"'):
        zarrjournal.to_zarr(small(1), store, "new", append_dim="var")
