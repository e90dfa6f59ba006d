"""Cells travel by the direct socket on journald's host, and by gRPC otherwise. Both must behave alike."""

import contextlib
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

import zarrjournal
from zarrjournal._arrays.layout import Layout
from zarrjournal._connection import direct


@pytest.fixture(params=["direct", "grpc"])
def connected(request, journald, path, monkeypatch):
    if request.param == "grpc":
        monkeypatch.setattr(direct, "METHODS", ())
    with zarrjournal.open(path, start=False) as store:
        yield store


@pytest.mark.parametrize("length", [3, 100_000, 3_000_000])
@pytest.mark.parametrize("dtype", ["i4", "M8[s]"])
def test_values_of_any_size_and_layout_come_back(connected, length, dtype):
    z = zarr.create_array(connected, shape=(3, length), chunks=(2, 1 << 18), dtype=dtype, compressors=None)
    array, cells = connected.array(), np.arange(3 * length).astype(dtype).reshape(length, 3).T
    array[0] = cells[0]
    with array.buffered() as writer:
        reused = cells[1].copy()
        writer[1] = reused
        reused[:] = cells[2]
        writer[2] = reused
        reused[:] = 0
    np.testing.assert_array_equal(z[:], cells)
    chunk = connected.get_sync("c/0/0").as_numpy_array().view(dtype)
    np.testing.assert_array_equal(chunk[:3], cells[0, :3])


def test_a_failed_call_leaves_the_next_one_working(connected):
    zarr.create_array(connected, name="u", data=np.arange(3))
    for _ in range(3):
        with pytest.raises(zarrjournal.NotFoundError, match="absent"):
            connected.array("absent")
        assert connected.array("u")[:].tolist() == [0, 1, 2]


def test_a_pipeline_is_resent_after_a_restart(connected, journald):
    zarr.create_array(connected, shape=(12, 1 << 17), chunks=(4, 1 << 17), dtype="i8")
    array = connected.array()
    with array.buffered() as writer:
        for row in range(12):
            writer[row] = np.full(1 << 17, row + 1)
            if row % 5 == 2:
                journald.restart()
    assert (array[:] == np.arange(1, 13)[:, None]).all()


def test_strings_whose_encoding_is_interrupted_apply_whole_or_not_at_all(connected, journald, monkeypatch):
    texts = np.array([f"{number:0999}" for number in range(20_000)], "T")
    array = zarr.create_array(connected, shape=texts.shape, chunks=(1000,), dtype=str)
    encode, mishaps = Layout.encode, [journald.restart, lambda: 1 / 0]

    def encode_with_a_mishap(layout, cells):
        if mishaps and cells.size > 500 and cells[-1] == texts[-1]:
            mishaps.pop()()
        return encode(layout, cells)

    monkeypatch.setattr(Layout, "encode", encode_with_a_mishap)
    with pytest.raises(ZeroDivisionError):
        array[:] = texts
    assert connected.array().missing() == [(slice(0, len(texts)),)]
    array[:] = texts
    assert not mishaps
    assert (array[:] == texts).all()


def test_a_write_whose_response_grpc_drops_is_resent_and_applies_once(connected, monkeypatch):
    monkeypatch.setattr(direct, "METHODS", ())
    zarr.create_array(connected, shape=(0,), chunks=(4,), dtype="i4")
    array, methods = connected.array(), connected._client.service.current._methods
    write = methods["Write"]
    methods["Write"] = lambda *arguments: write(*arguments) and None
    assert array.append([7]) == slice(0, 1)
    assert array[:].tolist() == [7]


def test_more_threads_than_idle_connections(connected):
    zarr.create_array(connected, shape=(400,), chunks=(400,), dtype="i4")
    array = connected.array()
    with ThreadPoolExecutor(40) as pool:
        list(pool.map(array.write, range(400), range(400)))
    assert array[:].tolist() == [*range(400)]


def test_a_write_gives_up_on_a_paused_journald_and_applies_once(journald, path, monkeypatch):
    monkeypatch.setattr(direct, "_SILENT_SECONDS", 1)
    with zarrjournal.open(path, start=False) as store:
        zarr.create_array(store, shape=(0,), chunks=(4,), dtype="i4")
        array, first = store.array(), store._client.service.current

        def resume_once_it_has_hung_up():
            while not first.closed:
                time.sleep(0.02)
            journald.resume()

        threading.Thread(target=resume_once_it_has_hung_up, daemon=True).start()
        journald.pause()
        assert array.append([7]) == slice(0, 1)
        assert array[:].tolist() == [7]


@pytest.mark.parametrize("buffered", [False, True])
def test_an_interrupted_write_never_lands_on_the_next(connected, journald, buffered):
    length = 1 << 17  # enough that journald takes longer over it than over one cell
    zarr.create_array(connected, shape=(length,), chunks=(64,), dtype="i4")
    array = connected.array()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(array.__getitem__, [...] * 8))  # leaves connections for both writes

    def write_ones():
        with array.buffered() if buffered else contextlib.nullcontext(array) as target:
            journald.pause()
            threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
            target[:length] = np.ones(length, "i4")

    with pytest.raises(KeyboardInterrupt):
        write_ones()
    threading.Timer(0.1, journald.resume).start()
    array[0] = 2
    connected.compact()
    assert array[0] == 2


def test_a_value_past_the_limit_is_refused_by_name(store):
    value = zarr.buffer.cpu.Buffer.from_array_like(np.zeros(514 << 20, np.uint8))
    with pytest.raises(zarrjournal.InvalidArgumentError, match="past the limit"):
        store.set_sync("huge", value)
    assert store.status().waiting_writes == 0


@pytest.mark.parametrize("length", [1, 1 << 20], ids=["receiving", "sending"])
def test_the_callers_own_alarm_ends_a_write(connected, journald, length):
    zarr.create_array(connected, shape=(length,), dtype="i4")
    array = connected.array()

    def ring(*_):
        journald.resume()
        raise TimeoutError("ours")

    earlier = signal.signal(signal.SIGUSR1, ring)
    journald.pause()
    threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    with pytest.raises(TimeoutError, match="ours"):
        array[:length] = np.ones(length, "i4")
    signal.signal(signal.SIGUSR1, earlier)
