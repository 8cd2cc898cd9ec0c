"""Corrupt or edited state raises an error before compiled code runs on it."""

import io
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from formats.support import EXPECTED, execute_sql, restore_v1_database
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyarm import Agent, InputError
from steadyarm.auction import Auction
from steadyarm.live.saving import VERSION
from steadyarm.live.stored import StorageError, Store
from steadyarm.storage.archive import load_archive, parse_archive


def convert(kind, content, path):
    """Load `content`, and return what the loaded agent or auction saves."""
    path.write_bytes(content)
    (Agent.load(path, compiled=False) if kind == "agent" else Auction.load(path)).save(path)
    return path.read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("corruption") / "saved.npz"


@pytest.fixture(scope="module")
def contents(v1_directory, path):
    """The same state by kind and format."""
    result = {}
    for kind, name in (("agent", "steady"), ("auction", "contextual-table")):
        result[kind, 1] = (v1_directory / f"{kind}s/{name}.npz").read_bytes()
        result[kind, "current"] = convert(kind, result[kind, 1], path)
    with tarfile.open(Path(__file__).with_name("v2") / "fixtures.tar.xz") as archive:
        result["agent", 2] = archive.extractfile("agents/steady.npz").read()
    return result


@pytest.mark.parametrize("version", [1, "current"])
@pytest.mark.parametrize("kind", ["agent", "auction"])
@settings(max_examples=150)
@given(seed=st.integers(0))
def test_a_bit_flip_or_truncation_raises_or_loads_the_same_state(
    contents, path, kind, version, seed
):
    content, generator = bytearray(contents[kind, version]), np.random.default_rng(seed)
    position = generator.integers(len(content))
    if generator.random() < 0.2:
        del content[position:]
    else:
        content[position] ^= 1 << int(generator.integers(8))
    try:
        assert convert(kind, content, path) == contents[kind, "current"]
    except InputError:
        return
    assert version == 1


def describe_cell(content):
    *header, arrays = parse_archive(content, "sweep cell", 1, "It")
    return header, [(key, x.dtype, x.shape, x.tobytes()) for key, x in arrays.items()]


def test_no_bit_flip_changes_the_members_of_a_format_1_file(v1_directory):
    name = EXPECTED["sweeps"]["grid"]["cell_files"][0]
    content = (v1_directory / "sweeps/grid.parquet.cells" / name).read_bytes()
    expected = describe_cell(content)
    bits = set(range(8 * len(content)))
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        for member in file.infolist():
            # A CRC detects every single-bit error, so one bit of each byte suffices.
            start = content.index(file.read(member), member.header_offset)
            for position in range(start, start + member.file_size):
                bits -= {8 * position + bit for bit in range(8) if bit != position % 8}
    for bit in sorted(bits):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        try:
            assert describe_cell(flipped) == expected, bit
        except InputError:
            continue


def test_format_2_requires_its_checksum(contents):
    np.savez(rewritten := io.BytesIO(), **np.load(io.BytesIO(contents["auction", "current"])))
    with pytest.raises(InputError, match="corrupt"):
        Auction.from_bytes(rewritten.getvalue())


def assert_edit_is_rejected(archive, key, value, path):
    array = archive.arrays[key].copy()
    array.flat[0] = value
    archive._replace(arrays={**archive.arrays, key: array}).save(path)
    with pytest.raises(InputError, match="cannot be loaded"):
        Agent.load(path, compiled=False)


@cache
def load_converted_agent(fixture_path, path):
    return parse_archive(convert("agent", fixture_path.read_bytes(), path), "agent", VERSION, "It")


INDEX_KEYS = {
    "steady": [
        "state/decisions/start",
        "state/arms/decision_counts",
        "state/sources/first_decisions",
        "state/discounts/step_count",
        "state/policy/estimator/last_arrivals",
        "cache/policy/arm_count",
        "cache/policy/available_arms/arms",
        "cache/policy/available_arms/count",
        "cache/policy/estimator/leader",
        "cache/policy/active_count",
    ],
    "thompson": [
        *(f"state/rewards/{key}_until" for key in ("closed", "released", "entered", "summed")),
        *(f"state/delay/cohorts/{key}" for key in ("count", "rows")),
        *(f"state/arms/{key}" for key in ("changed", "changed_count", "period_shift")),
        "state/sources/eviction_cursor",
        "cache/policy/posterior/direct_arms",
        "cache/policy/posterior/direct_count",
    ],
    "ms-se-wr": ["state/decisions/notes", "state/policy/repeating_base"],
    "multi-layer-elimination": ["state/decisions/notes", "state/policy/active_arms/0/cursor"],
    "explore-then-commit": ["state/policy/committed_arm", "cache/policy/leader"],
    "samba": ["state/policy/leader"],
}


@pytest.mark.parametrize(("name", "key"), [(x, key) for x in INDEX_KEYS for key in INDEX_KEYS[x]])
@settings(max_examples=5)
@given(value=st.integers(-(2**63), -2) | st.integers(2**40, 2**63 - 1))
def test_an_edited_index_with_a_valid_checksum_raises(v1_directory, path, name, key, value):
    archive = load_converted_agent(v1_directory / f"agents/{name}.npz", path)
    assert_edit_is_rejected(archive, key, value, path)


@pytest.mark.parametrize(
    ("version", "key", "value"),
    [
        (1, "engine/desk.decisions.arms", 4),
        (1, "engine/desk.decisions.states", 9),
        (1, "engine/desk.decisions.end", 2**40),
        (1, "engine/desk.teacher.lessons.start", -1),
        (1, "engine/desk.teacher.lessons.arms", -1),
        (1, "engine/desk.teacher.pilot.policy.estimator.records.counts", -1.0),
        (1, "engine/desk.turn", 0),
        (1, "sources/counts", 0),
        (2, "state/decisions/arms", 4),
        (2, "state/decisions/rewards", 1.5),
        (2, "state/decisions/times", np.nan),
        (2, "state/decisions/sources", -1),
        (2, "state/updates/states", 6),
        (2, "state/updates/is_enabled", False),
        (2, "state/rewards/outcome_counts", -1),
        (2, "state/arms/update_counts", -1),
        (2, "state/sources/keys", 0),
        ("current", "state/decisions/words", 4),
        ("current", "state/decisions/sources", 32),
        ("current", "state/decisions/times", np.nan),
        ("current", "state/sources/levels", 16),
        ("current", "state/sources/rewarded_arms", 4),
        ("current", "state/arms/sums", np.nan),
        (2, "state/policy/estimator/reward_sums", np.nan),
    ],
)
def test_a_value_just_out_of_range_raises(contents, path, version, key, value):
    archive = parse_archive(contents["agent", version], "agent", VERSION, "It")
    assert_edit_is_rejected(archive, key, value, path)


@pytest.mark.parametrize("version", [1, 2, "current"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("names", ["a", "b", "c"]),
        ("names", ["a", "a", "c", "d"]),
        ("names", ["a", "b", "c", 4]),
        ("floors", [0.5] * 4),
        ("floors", [-0.1, 0, 0, 0]),
        ("floors", [float("nan"), 0, 0, 0]),
        ("active", [False] * 4),
        ("active", ["yes"] * 4),
        ("max_pending", 1),
        ("max_sources", 31),
        ("history", 0),
        ("window", -1),
        ("seed", -1),
        ("settings", None),
        ("policy", "thompson"),
        ("ids", [[0, 10**9, 0]]),
        ("ids", [["0", 1]]),
    ],
)
def test_an_edited_header_raises(contents, path, version, key, value):
    archive = parse_archive(contents["agent", version], "agent", VERSION, "It")
    header = archive.header
    sections = header, header["settings"], header["roster" if version == 1 else "arms"]
    next(section for section in sections if key in section)[key] = value
    archive.save(path)
    assert load_archive(path, "agent", VERSION).version == archive.version
    with pytest.raises(InputError, match=r"cannot be loaded|corrupt"):
        Agent.load(path, compiled=False)


@pytest.mark.parametrize(
    ("kind", "assignment"),
    [
        ("decision", "arm = -1"),
        ("decision", "arm = 99"),
        ("decision", "decision = decision + 1"),
        ("decision", "source = -1"),
        ("decision", "time = 'noon'"),
        ("decision", "detail = '[\"unknown\"]'"),
        ("decision", "detail = '{'"),
        ("reward", "decision = -1"),
        ("reward", "decision = 1000000"),
        ("reward", "reward = 7.0"),
        ("cancel", "decision = -1"),
        ("add-arm", "detail = '[\"d\", 7]'"),
        ("remove-arm", "arm = -1"),
        ("remove-arm", "arm = 99"),
        ("revoke", "source = 0"),
        ("revoke", "kind = 'unknown'"),
    ],
)
def test_an_edited_event_raises(v1_directory, sqlite_url, kind, assignment):
    restore_v1_database(v1_directory, sqlite_url)
    execute_sql(sqlite_url, f"UPDATE steadyarm_events SET {assignment} WHERE kind = '{kind}'")
    with Store(sqlite_url) as store, pytest.raises(StorageError, match="corrupt at position"):
        store.open("thompson").summary()


def test_an_event_with_a_note_out_of_range_raises(sqlite_url):
    with Store(sqlite_url) as store:
        store.create("news", "multi-layer-elimination", ["a", "b"], horizon=100).choose()
    execute_sql(sqlite_url, "UPDATE steadyarm_events SET note = 7")
    with Store(sqlite_url) as store, pytest.raises(StorageError, match="corrupt at position 1"):
        store.open("news").summary()
