"""zarr-python's own tests of a Store."""

import pytest
from zarr.buffer import cpu
from zarr.testing.store import StoreTests

import zarrjournal


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with zarrjournal.open(tmp_path_factory.mktemp("contract") / "data.zarr") as store:
        yield store


class TestJournalStore(StoreTests):
    store_cls = zarrjournal.JournalStore
    buffer_cls = cpu.Buffer

    async def set(self, store, key, value):
        store.with_read_only(False).set_sync(key, value)

    async def get(self, store, key):
        return store.with_read_only(True).get_sync(key)

    @pytest.fixture
    async def store_kwargs(self, shared):
        await shared.clear()
        return {"location": shared.location}

    def test_store_repr(self, store):
        assert repr(store).startswith(f"<JournalStore {store.location!r}: version ")

    def test_store_supports_writes(self, store):
        assert store.supports_writes

    def test_store_supports_listing(self, store):
        assert store.supports_listing
