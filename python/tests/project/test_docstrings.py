"""Each public name has a docstring with an example. It runs in a folder of its own, after the package's example."""

import doctest
import inspect

import pytest
from zarr.abc.store import Store

import zarrjournal

# zarr-python documents its Store interface, and only close() does something more here.
OF_ZARR = {*dir(Store), "get_sync", "set_sync", "delete_sync"} - {"close"}


def public_names():
    """Return each name's object. An inherited member goes by the name of the class that defines it."""
    found = {name: getattr(zarrjournal, name) for name in zarrjournal.__all__}
    ours = [base for each in found.values() if inspect.isclass(each) for base in each.__mro__]
    for kind in (base for base in ours if base.__module__.startswith("zarrjournal")):
        for name, member in vars(kind).items():
            is_zarrs = issubclass(kind, Store) and name in OF_ZARR
            is_code = inspect.isroutine(member) or isinstance(member, property)
            if is_code and not name.startswith("_") and not is_zarrs:
                found[f"{kind.__name__}.{name}"] = member
    return found


PUBLIC = public_names()


def run_example(name, documented, names):
    """Return the names that the example leaves. Only the object's own docstring counts, and not an inherited one."""
    example = doctest.DocTestParser().get_doctest(documented.__doc__ or "", names, name, None, None)
    assert example.examples, f"{name} needs a docstring with an example"
    assert not documented.__doc__.lstrip().startswith(">>>"), f"{name} needs words before its example"
    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example, clear_globs=False)
    assert not results.failed
    return example.globs


def test_the_search_finds_each_kind_of_name():
    assert {"open", "ConflictError", "Job.commit", "History.tag", "JournalArray.shape"} <= PUBLIC.keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_example("zarrjournal", zarrjournal, {})
    with names["store"]:
        run_example(name, PUBLIC[name], names)
