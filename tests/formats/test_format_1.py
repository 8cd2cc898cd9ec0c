"""Files and databases that release 0.1 wrote must load and continue as they did there."""

import shutil

import numpy as np
import polars as pl
import pytest
from formats import scenarios
from formats.support import (
    EXPECTED,
    assert_continues,
    assert_matches,
    execute_sql,
    restore_v1_database,
)

import steadyarm as sa
from steadyarm.live.saving import VERSION
from steadyarm.policies.estimators.steady import PREMIUM
from steadyarm.simulation.sweeping.cell_cache import CellCache
from steadyarm.storage.archive import load_archive

COMPILED_FIXTURES = {"fixture-pairwise", "fixture-wrapper", "steady", "thompson"}


@pytest.mark.usefixtures("keep_old_defaults")
@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_agent_continues_before_and_after_conversion(name, v1_directory, tmp_path):
    entry, compiled = EXPECTED["agents"][name], name in COMPILED_FIXTURES
    original, converted = v1_directory / entry["file"], tmp_path / "agent.npz"
    sa.Agent.load(original, compiled=False).save(converted)
    versions = [load_archive(path, "agent", VERSION).version for path in (original, converted)]
    assert versions == [1, VERSION]
    results = []
    for path in (original, converted):
        results.append(scenarios.replay_agent_file(path, entry["inputs"], compiled))
        assert_continues(results[-1], entry["expected"])
    assert_matches(*results)


@pytest.mark.parametrize("name", [name for name in EXPECTED["agents"] if "steady" in name])
def test_steady_keeps_its_sums_and_takes_the_current_defaults(name, v1_directory, tmp_path):
    original, converted = v1_directory / EXPECTED["agents"][name]["file"], tmp_path / "agent.npz"
    sa.Agent.load(original, compiled=False).save(converted)
    old, new = (load_archive(path, "agent", VERSION).arrays for path in (original, converted))
    for old_name, new_name in (("pilot", "policy"), ("settled", "settled/policy")):
        if f"state/{new_name}/estimator/premium" not in new:
            assert old_name == "settled"
            continue
        records = f"engine/desk.teacher.{old_name}.policy.estimator.records."
        estimator = f"state/{new_name}/estimator/"
        assert new[estimator + "premium"] == PREMIUM
        assert new[estimator + "reward_sums"] == pytest.approx(old[records + "totals"])
        assert new[estimator + "reward_counts"] == pytest.approx(old[records + "counts"])
        weights = new[estimator + "weight_sums"]
        assert new[estimator + "weighted_reward_sums"] * old[records + "counts"] == pytest.approx(
            weights * old[records + "totals"]
        )


@pytest.mark.parametrize("name", ["exp3", "fixture-wrapper", "tsallis-inf", "thompson", "ucb"])
def test_a_converted_policy_has_nearly_the_same_probabilities(name, v1_directory):
    entry = EXPECTED["agents"][name]
    clock = scenarios.ManualClock(entry["inputs"]["time"])
    agent = sa.Agent.load(v1_directory / entry["file"], clock=clock, compiled=False)
    expected = entry["expected"]["loaded"]["probabilities"]
    assert agent.probabilities() == pytest.approx(expected, abs=0.02)


def test_only_settings_that_equal_the_old_defaults_move(v1_directory):
    def load_settings(name):
        agent = sa.Agent.load(v1_directory / EXPECTED["agents"][name]["file"], compiled=False)
        settings = agent._state.settings
        return settings.window, settings.source_cap, settings.max_pending

    assert load_settings("steady-default-limits") == (86_400, "auto", 100_000_000)
    assert load_settings("steady") == (60, "auto", 48)


@pytest.mark.parametrize("name", EXPECTED["auctions"])
def test_auction_continues_exactly_before_and_after_conversion(name, v1_directory, tmp_path):
    entry = EXPECTED["auctions"][name]
    original, converted = v1_directory / entry["file"], tmp_path / "auction.npz"
    sa.auction.Auction.load(original).save(converted)
    assert [load_archive(path, "auction", 3).version for path in (original, converted)] == [1, 3]
    for path in (original, converted):
        assert_matches(scenarios.replay_auction_file(path, entry["inputs"]), entry["expected"])


@pytest.mark.usefixtures("keep_old_defaults")
@pytest.mark.parametrize("uses_snapshots", [True, False])
def test_stored_logs_continue(url, v1_directory, uses_snapshots):
    entries = restore_v1_database(v1_directory, url)
    if not uses_snapshots:
        execute_sql(url, "DELETE FROM steadyarm_snapshots")
    for entry in entries.values():
        if uses_snapshots and entry["snapshot_position"]:
            # Otherwise an unusable snapshot would go unnoticed, since the log is then replayed.
            condition = f"log = {entry['log_id']} AND position < {entry['snapshot_position']}"
            execute_sql(url, f"DELETE FROM steadyarm_events WHERE {condition}")
    for entry in entries.values():
        assert_continues(scenarios.replay_stored_log(url, entry["inputs"]), entry["expected"])


def test_sweep_resumes_and_its_cell_files_open(v1_directory, tmp_path):
    entry = EXPECTED["sweeps"]["grid"]
    shutil.copytree(v1_directory / "sweeps", tmp_path / "sweeps")
    path, expected = tmp_path / entry["file"], entry["expected"]
    assert_matches(pl.read_parquet(path).to_dict(as_series=False), expected)
    cells = [CellCache(path).get(name.removesuffix(".npz")) for name in entry["cell_files"]]
    regrets = np.concatenate([cell["regret"] for cell in cells]).tolist()
    assert_matches(sorted(regrets), sorted(expected["regret"]))
    assert_matches(scenarios.replay_sweep(path), expected)
