"""Arrays that zarr-python made, in every supported format, keep their exact bits through a journal."""

import itertools
import json
import os
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import tensorstore
import zarr
from zarr import codecs
from zarr.codecs import numcodecs as wrapped
from zarr.dtype import VariableLengthBytes

import zarrjournal
import zarrjournal_bin

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(specification|Zarr V3|partial reads|sharding_indexed|invalid value encountered)"
)

NUMBERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
RECORD = [("n", "<i2"), ("label", "S3"), ("point", [("x", "<f4"), ("y", "u1")])]
TYPES = [*NUMBERS, "?", "M8[s]", "m8[10ms]", "S5", "U3", "V3", RECORD, "string", "bytes"]
WORDS = ["", "a", "größer", "日本", "🦆 x"]
BLOSC = list(itertools.product(["lz4", "lz4hc", "zstd", "zlib", "blosclz"], [0, 1, 2]))
COMPRESSORS = {
    2: [
        None,
        numcodecs.Zstd(),
        numcodecs.GZip(),
        numcodecs.Zlib(),
        numcodecs.LZ4(),
        numcodecs.BZ2(),
        numcodecs.CRC32C(),
        numcodecs.CRC32(),
        numcodecs.Adler32(),
        numcodecs.Fletcher32(),
        *(numcodecs.Blosc(name, shuffle=shuffle, blocksize=128 * shuffle) for name, shuffle in BLOSC),
    ],
    3: [
        None,
        [codecs.ZstdCodec(checksum=True)],
        [codecs.GzipCodec(), codecs.Crc32cCodec()],
        *(
            [{"name": f"numcodecs.{name}", "configuration": {}}]
            for name in ["zstd", "gzip", "zlib", "lz4", "bz2", "blosc", "crc32c", "crc32", "adler32", "fletcher32"]
        ),
        *([codecs.BloscCodec(cname=name, shuffle=["noshuffle", "shuffle", "bitshuffle"][s])] for name, s in BLOSC),
    ],
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_cells(rng, dtype, shape):
    """Any bits at all, for the types that allow it."""
    count = int(np.prod(shape))
    if dtype.kind in "TUO":
        words = [pick(rng, WORDS) for _ in range(count)]
        cells = np.array([word.encode() for word in words] if dtype.kind == "O" else words, dtype)
    elif dtype.kind == "b":
        cells = rng.random(count) < 0.5
    else:
        cells = np.frombuffer(bytearray(rng.bytes(count * dtype.itemsize)), dtype)
        if count and rng.random() < 0.5:  # something for compressors to find
            cells = cells[np.arange(count) % min(count, 3)]
    return cells.reshape(shape)


def random_region(rng, shape):
    bounds = [sorted(rng.choice(size + 1, 2, replace=False).tolist()) for size in shape]
    return tuple(slice(start, stop, pick(rng, [1, 1, 1, 2, 3])) for start, stop in bounds)


def bits(cells, like):
    cells = np.asarray(cells)
    if like.dtype.kind in "TO":
        return cells.shape, cells.tolist()
    return cells.shape, cells.astype(like.dtype).tobytes()


def assert_same(cells, expected, label):
    assert bits(cells, expected) == bits(expected, expected), label


def random_fill(rng, dtype):
    special = {"f": [np.nan, -np.inf, -0.0, 0.1], "c": [complex(np.nan, 1)], "M": ["NaT"], "m": ["NaT"]}
    if dtype.kind in special:
        return pick(rng, [None, *special[dtype.kind]])
    return pick(rng, [None, random_cells(rng, dtype, (1,))[0]]) if dtype.kind != "V" else None


def random_sharding(rng, inner, inner_codecs):
    index = pick(rng, [[codecs.BytesCodec()], [codecs.BytesCodec(), codecs.Crc32cCodec()]])
    location = pick(rng, ["start", "end"])
    return codecs.ShardingCodec(chunk_shape=inner, codecs=inner_codecs, index_codecs=index, index_location=location)


def v2_layout(rng, dtype, chunks, compressor):
    filters = []
    if dtype.kind in "iu" and rng.random() < 0.5:
        filters.append(numcodecs.Delta(dtype.str))
    if dtype.kind in "iufc" and rng.random() < 0.3:
        filters.append(numcodecs.Shuffle(dtype.itemsize))
    return {
        "chunks": chunks,
        "compressors": compressor,
        "filters": filters or "auto",
        # numcodecs shuffles C-ordered memory only.
        "order": "C" if filters and isinstance(filters[-1], numcodecs.Shuffle) else pick(rng, "CF"),
        "chunk_key_encoding": {"name": "v2", "separator": pick(rng, "./")},
    }


def v3_layout(rng, dtype, chunks, compressors):
    variable = {"T": codecs.VLenUTF8Codec(), "O": codecs.VLenBytesCodec()}
    serializer = variable.get(dtype.kind) or codecs.BytesCodec(endian=pick(rng, ["little", "big"]))
    filters, compressors = [], compressors or []
    if dtype.kind in "iu" and rng.random() < 0.3:
        filters = [wrapped.Delta(dtype=dtype.str)]
    elif chunks and dtype.kind not in variable and rng.random() < 0.5:
        filters = [codecs.TransposeCodec(order=rng.permutation(len(chunks)).tolist())]
    for _ in range(pick(rng, [0, 0, 1, 1, 2]) if chunks else 0):
        serializer = random_sharding(rng, chunks, [*filters, serializer, *compressors])
        chunks = tuple(size * int(rng.integers(1, 4)) for size in chunks)
        filters, compressors = [], pick(rng, [[], [], [], [codecs.GzipCodec()]])
    return {
        "chunks": chunks,
        "filters": filters,
        "serializer": serializer,
        "compressors": compressors,
        "chunk_key_encoding": {"name": pick(rng, ["default", "v2"]), "separator": pick(rng, "./")},
    }


def create_random_array(rng, group, index):
    """Types and compressors go round, so that each turns up; all else is drawn."""
    zarr_format, kind = group.metadata.zarr_format, TYPES[index % len(TYPES)]
    declared = str if kind == "string" else VariableLengthBytes() if kind == "bytes" else np.dtype(kind)
    dtype = np.dtype("T" if kind == "string" else "O" if kind == "bytes" else kind)
    if zarr_format == 2 and dtype.kind not in "TO":
        declared = dtype = dtype.newbyteorder(pick(rng, "<>"))
    rank = pick(rng, [1, 2, 2, 3, 3] if dtype.kind in "TO" else [0, 1, 2, 2, 3, 3])
    shape = tuple(rng.integers(2, [0, 400, 24, 9][rank], rank).tolist()) if rank else ()
    chunks = tuple(int(rng.integers(size // 4 + 1, size + 2)) for size in shape)
    compressors = COMPRESSORS[zarr_format]
    layout = (v2_layout if zarr_format == 2 else v3_layout)(rng, dtype, chunks, compressors[index % len(compressors)])
    return group.create_array(f"a{index}", shape=shape, dtype=declared, fill_value=random_fill(rng, dtype), **layout)


def read_all(array):
    return np.array(array[...], dtype=array.dtype)


def read_with_tensorstore(path, zarr_format):
    """Returns None for an array that TensorStore does not support."""
    spec = {"driver": "zarr" if zarr_format == 2 else "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    try:
        array = tensorstore.open(spec, read=True).result()
    except ValueError:
        return None
    return array.read().result() if array.dtype.numpy_dtype.kind in "biufc" else None


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_random_writes_read_the_same_everywhere(tmp_path, zarr_format):
    seed = int(os.environ.get("ZJ_SEED", "1"))
    rng, path = np.random.default_rng([seed, zarr_format]), tmp_path / "data.zarr"
    group = zarr.create_group(path, zarr_format=zarr_format)
    models = {}
    for index in range(4 * len(TYPES)):
        array = create_random_array(rng, group, index)
        region = random_region(rng, array.shape)
        array[region] = random_cells(rng, array.dtype, np.empty(array.shape)[region].shape)
        models[array.basename] = read_all(array)
    versions = {0: {name: model.copy() for name, model in models.items()}}

    with zarrjournal.open(path) as store:
        for _ in range(2):
            for name, model in models.items():
                array = store.array(name)
                for _ in range(2):
                    region = (*random_region(rng, model.shape), ...)
                    model[region] = array[region] = random_cells(rng, model.dtype, model[region].shape)
                assert_same(array[...], model, group[name].metadata)
            versions[store.compact()] = {name: model.copy() for name, model in models.items()}

    for version, arrays in versions.items():
        with zarrjournal.open(path, version=version) as store:
            for name, model in arrays.items():
                assert_same(store.array(name)[...], model, (version, name))
    compared = 0
    for name, model in models.items():
        assert_same(read_all(group[name]), model, group[name].metadata)
        if model.dtype.kind in "biufc" and (cells := read_with_tensorstore(path / name, zarr_format)) is not None:
            assert_same(cells, model, group[name].metadata)
            compared += 1
    assert compared >= 10


def read_with_zarr_python(path):
    with warnings.catch_warnings(action="ignore"):
        try:
            return read_all(zarr.open_array(path, mode="r"))
        except (ValueError, TypeError, KeyError):
            return None


def overwrite_part(path, cells):
    region = tuple(slice(size // 3, size // 3 + min(size, 4)) for size in cells.shape)
    with zarrjournal.open(path) as store:
        array = store.array("/")
        assert_same(array[...], cells, path)
        cells[region] = array[region] = np.flip(cells)[region].copy()
        assert_same(array[...], cells, path)
    assert_same(read_with_zarr_python(path), cells, path)


def rewrite_with_zj(path):
    """Returns the message that refuses the array, or nothing if its cells survive being written back."""
    before, after = path.with_name("before.npy"), path.with_name("after.npy")
    for command in ["read", path, "/", "-o", before], ["write", path, "/", before], ["read", path, "/", "-o", after]:
        done = subprocess.run([zarrjournal_bin.find("zj"), *command], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return done.stderr
    assert after.read_bytes() == before.read_bytes()
    return None


def corpus_arrays():
    """The documents of the arrays in other tools' stores, under the folder that ZJ_CORPUS names."""
    files = sorted(Path(os.environ["ZJ_CORPUS"]).rglob("*")) if "ZJ_CORPUS" in os.environ else []
    return [
        file for file in files if file.name in ("zarr.json", ".zarray") and "shape" in json.loads(file.read_bytes())
    ]


@pytest.mark.parametrize("document", corpus_arrays(), ids=lambda file: "/".join(file.parts[-3:]))
def test_other_tools_arrays_work_or_are_refused_by_name(tmp_path, document):
    other_format = {"zarr.json": ".z*", ".zarray": "zarr.json"}[document.name]
    path = shutil.copytree(document.parent, tmp_path / "data.zarr", ignore=shutil.ignore_patterns(other_format))
    if (cells := read_with_zarr_python(path)) is not None:
        overwrite_part(path, cells)
    elif (refusal := rewrite_with_zj(path)) is not None:
        assert any(name in document.read_text() for name in re.findall(r'(?:codec|"name":) ("[^"]+")', refusal))


@pytest.mark.parametrize("document", corpus_arrays(), ids=lambda file: "/".join(file.parts[-3:]))
def test_other_tools_arrays_are_rechunked_or_refused_by_name(tmp_path, document):
    if re.search("pcodec|zfp|optional", document.read_text()):
        with pytest.raises(zarrjournal.UnsupportedError, match=r"pcodec|zfp|optional"):
            zarrjournal.rechunk(document.parent, tmp_path / "2", compressor="zstd")
        return
    chunks = [max(length // 3, 1) for length in json.loads(document.read_bytes())["shape"]]
    zarrjournal.rechunk(document.parent, tmp_path / "2", chunks, zarr_format=2)
    zarrjournal.rechunk(tmp_path / "2", tmp_path / "3", zarr_format=3)
    copied = zarr.open_array(tmp_path / "3", mode="r")[...]
    cells = read_with_zarr_python(document.parent)
    np.testing.assert_array_equal(copied, zarr.open_array(tmp_path / "2", mode="r")[...] if cells is None else cells)
