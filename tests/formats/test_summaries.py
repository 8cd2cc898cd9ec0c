import json
import shutil
from dataclasses import asdict

import pytest
from formats.support import assert_matches
from formats.write_summaries import DIRECTORY, END
from live.support import Clock

from steadyarm import Agent
from steadyarm.live import saving
from steadyarm.live.stored import Store
from steadyarm.storage import schema


def assert_matches_summary(agent, path):
    expected, actual = json.loads(path.with_suffix(".json").read_text()), asdict(agent.summary())
    old = expected["summary"]
    if "findings" in old:
        assert_matches({key: actual[key] for key in old}, old)
    # Earlier formats reported the means without pending decisions, and no other source statistics.
    for key in ("policy", "decisions", "rewards", "crowded_out", "not_counted"):
        assert actual[key] == old[key]
    assert actual["silent"] + actual["pending"] == old["silent"] + old["pending"]
    for key in ("name", "active", "floor", "decisions", "rewards"):
        assert [arm[key] for arm in actual["arms"]] == [arm[key] for arm in old["arms"]]
    assert agent.record(expected["pending"], 1.0) == "counted"
    assert agent.record(agent.choose(source=3).id, 1.0) == "revoked"


@pytest.mark.parametrize("version", range(1, saving.VERSION + 1))
def test_an_agent_saved_in_each_format_still_loads(version):
    path = DIRECTORY / f"agent-{version}.npz"
    assert_matches_summary(Agent.load(path, clock=Clock(END + 1)), path)


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_a_database_of_each_schema_still_opens(version, tmp_path):
    path = DIRECTORY / f"store-{version}.sqlite"
    with Store(shutil.copy(path, tmp_path), clock=Clock(END + 1)) as store:
        assert_matches_summary(store.open("made-up"), path)
