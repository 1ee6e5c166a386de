import io
import json
import zipfile
from random import Random

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from foretrace.connectors.snapshots import load_engine, save_engine
from foretrace.connectors.ward import DISCHARGE, OUTCOME, synthetic_ward
from foretrace.engine import Engine, InputError, snapshot

WARD = synthetic_ward(40)


def trained(**keys):
    engine = Engine(outcome=OUTCOME, ends=DISCHARGE, idle_timeout="7d", **keys)
    engine.process(WARD.slice(0, 300))
    return engine


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "engine"
    save_engine(trained(risk_model={"river": "linear_model.LogisticRegression"}), path)
    return path.read_bytes()


@pytest.fixture(scope="module")
def members(saved):
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def load(tmp_path, members):
    """Load these bytes, or the saved archive with some members replaced, or left out where they are None."""

    def load(content):
        path = tmp_path / "ward.model"
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            with zipfile.ZipFile(path, "w") as archive:
                for name, data in (members | content).items():
                    if data is not None:
                        archive.writestr(name, data)
        return load_engine(path)

    return load


def manifest_with(members, **changes):
    return {"manifest.json": json.dumps(json.loads(members["manifest.json"]) | changes)}


def npy(array):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version=(2, 0))
    return file.getvalue()


def test_a_restored_engine_goes_on_as_the_saved_one(tmp_path):
    engine = trained()
    save_engine(engine, str(tmp_path / "engine"))
    restored = load_engine(str(tmp_path / "engine"))
    case, later = WARD.events["case"][299], WARD.events["time"][-1].replace(year=2030)
    assert restored.features(case) == engine.features(case)
    closed = restored.advance_clock(later)
    assert case in closed["case"]
    assert_frame_equal(closed, engine.advance_clock(later))
    rest = WARD.slice(300, 200)
    assert_frame_equal(restored.process(rest).frame, engine.process(rest).frame, check_exact=True)


def test_an_archive_that_was_only_repacked_loads(load):
    assert load({}).counters["events"] == 300


def test_a_failed_save_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def fill_the_disk(engine, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "engine").write_bytes(b"old")
    monkeypatch.setattr(snapshot.Snapshot, "write", fill_the_disk)
    with pytest.raises(InputError, match=r"cannot write .*engine: No space left"):
        save_engine(Engine(), tmp_path / "engine")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match=f"cannot read .*{path.name}"):
            load_engine(path)
    with pytest.raises(InputError, match="cannot write"):
        save_engine(Engine(), tmp_path / "absent" / "engine")


@pytest.mark.parametrize("part", [0, 0.001, 0.5, 0.9999])
def test_a_truncated_file(load, saved, part):
    with pytest.raises(InputError, match=r"ward\.model: not a Foretrace snapshot, or a damaged one"):
        load(saved[: int(part * len(saved))])


def test_a_flipped_bit_in_the_data_is_noticed(load, saved):
    random = Random(0)
    for member in zipfile.ZipFile(io.BytesIO(saved)).infolist():
        if member.compress_size > 100:
            damaged = bytearray(saved)
            start = member.header_offset + 50 + len(member.filename)
            damaged[start + random.randrange(member.compress_size - 30)] ^= 1 << random.randrange(8)
            try:
                assert load(bytes(damaged)).counters["events"] == 300  # the bit was one that unpacks alike
            except InputError as error:
                assert "damaged" in str(error)


@pytest.mark.parametrize(("offset", "value"), [(6, 255), (8, 1), (10, 99), (10, 12), (16, 0), (42, 7)])
def test_a_damaged_directory_entry(load, saved, offset, value):
    damaged = bytearray(saved)
    damaged[zipfile.ZipFile(io.BytesIO(saved)).start_dir + offset] = value
    with pytest.raises(InputError, match=r"ward\.model"):
        load(bytes(damaged))


def test_a_later_version(load, members):
    with pytest.raises(InputError, match="needs a later version of Foretrace"):
        load(manifest_with(members, version=snapshot.VERSION + 1, sizes="laid out anew"))


def test_a_snapshot_that_unpacks_past_the_limit(load, saved, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_BYTES", len(saved))
    with pytest.raises(InputError, match="more than the limit"):
        load(saved)


@pytest.mark.parametrize("name", ["manifest.json", "cases.npy", "risk_model.river"])
@pytest.mark.parametrize("data", [None, b"", b"{]"])
def test_a_missing_or_garbled_member(load, name, data):
    with pytest.raises(InputError, match=r"ward\.model: "):
        load({name: data})


def test_a_garbled_array_header(load, members):
    with pytest.raises(InputError, match="damaged"):
        load({"cases.npy": members["cases.npy"].replace(b"}", b" ", 1)})


def test_an_array_of_objects_is_never_unpickled(load):
    with pytest.raises(InputError, match="case_keys has another shape or type"):
        load({"case_keys.npy": npy(np.array([{}], object))})


@pytest.mark.parametrize(
    "changes",
    [
        {"settings": {"top_k": 0}},
        {"sizes": [-1] * 6},
        {"sizes": [1 << 40] * 6},
        {"vocabulary": [[f"a{number}", None] for number in range(99)]},
        {"vocabulary": []},
        {"case_ids": []},
        {"case_ids": ["one for all"]},
    ],
    ids=lambda changes: str(changes)[:28],
)
def test_a_manifest_that_does_not_fit_the_arrays(load, members, changes):
    with pytest.raises(InputError, match="damaged"):
        load(manifest_with(members, **changes))


@pytest.mark.parametrize("value", [-2, 30_000])
@pytest.mark.parametrize(
    "path",
    [
        *(f"stream.{field}" for field in ("oldest", "newest", "free", "open", "slots_used", "ids")),
        "cases.older",
        "cases.newer",
        "prefixes.history",
        "pending.next_activity.activity",
        "pending.next_activity.known",
        "pending.timing.latest.activity",
        "pending.timing.kept.activity",
        "next_activities.known",
        "next_activities.successor",
        "next_totals.commonest",
        "timing_medians.middle",
        "quantiles.size",
        "shared.transitions",
        "shared.transition_pairs",
    ],
)
def test_an_index_out_of_range(load, members, path, value):
    name, *fields = path.split(".")
    array = part = np.load(io.BytesIO(members[f"{name}.npy"]))
    for field in fields:
        part = part[field]
    part[...] = np.array(value).astype(part.dtype)
    with pytest.raises(InputError, match=r"out of range|chain of cases is broken"):
        load({f"{name}.npy": npy(array)})


def test_a_chain_of_cases_that_loops(load, members):
    cases = np.load(io.BytesIO(members["cases.npy"]))
    cases["newer"] = 0
    with pytest.raises(InputError, match="chain of cases is broken"):
        load({"cases.npy": npy(cases)})


def test_weights_that_are_not_finite(load, members):
    weights = np.load(io.BytesIO(members["next_weights.npy"]))
    with pytest.raises(InputError, match="damaged"):
        load({"next_weights.npy": npy(weights * np.nan)})
