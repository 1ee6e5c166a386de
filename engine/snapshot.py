"""The snapshot format: a zip archive of a JSON manifest and numpy arrays. It holds data only, and no pickles."""

import zipfile
import zlib
from tokenize import TokenError
from typing import IO, Any

import msgspec
import numpy as np

from ..models.compiled import Array
from ..models.errors import InputError
from .consistency import check
from .engine import Engine
from .keys import NO_KEY
from .settings import Settings
from .state import Sizes, Store, layout

FORMAT, VERSION = "foretrace-snapshot", 1
MAX_BYTES = 64 << 30
_MAX_MANIFEST_BYTES = 4 << 30


class _Header(msgspec.Struct):
    format: str
    version: int


class _Manifest(_Header):
    settings: dict[str, Any]
    sizes: Sizes
    vocabulary: list[tuple[str, bool | None]]
    case_ids: list[str]  # of the open cases, by slot


def write(engine: Engine, file: IO[bytes]) -> None:
    store = engine.store
    case_ids = store.case_names[store.arrays["case_keys"] != NO_KEY].tolist()
    settings = engine.settings.model_dump(mode="json")
    manifest = _Manifest(FORMAT, VERSION, settings, store.sizes, engine.vocabulary.history, case_ids)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", msgspec.json.encode(manifest))
        for name, array in store.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(2, 0), allow_pickle=False)
        for name, plugin in engine.plugins.items():
            archive.writestr(f"{name}.river", plugin.dump())
        if engine.discovery:
            archive.writestr("discovery.msgpack", engine.discovery.dump())


def read(file: IO[bytes], *, live: bool = False) -> Engine:
    try:
        with zipfile.ZipFile(file) as archive:
            return _restore(archive, live)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, TokenError) as error:
        raise InputError(f"not a Foretrace snapshot, or a damaged one ({error})") from None


def _restore(archive: zipfile.ZipFile, live: bool) -> Engine:
    members = archive.infolist()
    if (
        sum(each.file_size for each in members) > MAX_BYTES
        or archive.getinfo("manifest.json").file_size > _MAX_MANIFEST_BYTES
    ):
        raise InputError(f"the snapshot unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
    text = archive.read("manifest.json")
    header = msgspec.json.decode(text, type=_Header)
    if (header.format, header.version) != (FORMAT, VERSION):
        raise InputError(f"its format is {header.format} {header.version}, which needs a later version of Foretrace")
    manifest = msgspec.json.decode(text, type=_Manifest)
    settings = Settings(**manifest.settings)
    arrays = {name: _read_array(archive, name, *spec) for name, spec in layout(manifest.sizes, settings).items()}
    engine = Engine(settings, live=live, store=Store(settings, manifest.sizes, arrays))
    for name, numeric in manifest.vocabulary:
        engine.vocabulary.admit(name, numeric)
    check(arrays, settings, engine.vocabulary)
    engine.store.case_names[arrays["case_keys"] != NO_KEY] = np.array(manifest.case_ids, object).reshape(
        engine.store.stream.open
    )
    for name, plugin in engine.plugins.items():
        plugin.load(archive.read(f"{name}.river"))
    if engine.discovery:
        engine.discovery.load(archive.read("discovery.msgpack"))
    return engine


def _read_array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...], kind: np.dtype) -> Array:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        if np.lib.format.read_array_header_2_0(member) != (shape, False, kind):
            raise ValueError(f"{name} has another shape or type than the manifest says")
        return np.frombuffer(member.read(), kind).reshape(shape)
