import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import steadyarm as sa
from steadyarm.simulation.sweeping import runner
from steadyarm.simulation.sweeping.cell_keys import CellKeys
from steadyarm.simulation.sweeping.grid import build_cells

GRID = {
    "policies": ["ucb"],
    "instances": {"a": [0.9, 0.8], "b": [0.6, 0.3]},
    "attacks": ["observation-free"],
    "budgets": [5, 50],
    "horizon": 300,
    "runs": 3,
}

USER_POLICY = """
import steadyarm as sa

NAME = "steady"
SHIFT, TABLE = 0, [1]

def moved(arm):
    return arm + SHIFT + len(NAME[:2])

class Edited(sa.Policy):
    arm: int
    step = 2

    def __init__(self, arm=0):
        self.arm = arm

    def start(self, game):
        self.arm += TABLE[0]

    def choose(self, random):
        return moved(self.arm) % self.step

    def learn(self, arm, reward, receipt):
        pass
"""


@pytest.fixture
def computed(monkeypatch):
    """The configs of the cells that were not cached."""
    configs, run_cell = [], runner._run_cell

    def spy(config, *rest):
        configs.append(config)
        return run_cell(config, *rest)

    monkeypatch.setattr(runner, "_run_cell", spy)
    return configs


@pytest.fixture
def out(tmp_path):
    return tmp_path / "grid.parquet"


def test_a_sweep_stopped_by_ctrl_c_resumes_in_another_process(out, computed):
    file = out.with_suffix(".toml")
    file.write_text(
        'policies = ["ucb"]\nhorizon = 100_000\nruns = 20\n[instances]\n'
        + "".join(f"gap{gap} = [0.9, 0.{gap}]\n" for gap in range(10, 50))
    )
    arguments = [sys.executable, "-m", "steadyarm", "sweep", file, "--out", out, "--workers=1"]
    with subprocess.Popen(arguments) as process:
        while process.poll() is None and not list(out.parent.glob("*.cells/*.npz")):
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
    cached_count = len(list(out.parent.glob("*.cells/*.npz")))
    assert (process.returncode, out.exists()) == (130, False)

    resumed = sa.sweep(file, out=out)
    assert 0 < len(computed) == 40 - cached_count < 40
    first = sa.simulate("ucb", [0.9, 0.1], 100_000, runs=20, seed=0)
    assert resumed["regret"][:20].to_list() == first.regret.tolist()
    assert pl.read_parquet(out).equals(resumed)


@pytest.mark.parametrize(
    ("change", "expected_count"),
    [
        ({}, 0),
        ({"instances": {"renamed": [0.6, 0.3], "a": [0.9, 0.8]}}, 0),
        ({"budgets": [5, 20, 50]}, 2),
        ({"instances": {"a": [0.9, 0.8], "b": [0.6, 0.31]}}, 2),
        ({"seed": 1}, 4),
        ({"horizon": 301}, 4),
        ({"runs": 4}, 4),
        ({"target": 0}, 4),
        ({"delay": 1}, 4),
        ({"batch": 2}, 4),
        ({"policies": ["ucb:alpha=0.123"]}, 4),
        ({"attacks": ["observation-free:threat=tampering"]}, 4),
    ],
    ids=str,
)
def test_only_cells_whose_definition_changed_are_recomputed(out, computed, change, expected_count):
    sa.sweep(**GRID, out=out)
    computed.clear()
    changed = sa.sweep(**GRID | change, out=out)
    assert len(computed) == expected_count
    assert changed.equals(sa.sweep(**GRID | change))


def test_damaged_and_misplaced_cells_are_recomputed(out, computed):
    expected = sa.sweep(**GRID, out=out)
    first, second, third, _ = out.parent.glob("*.cells/*")
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(third.read_bytes())
    computed.clear()
    assert sa.sweep(**GRID, out=out).equals(expected)
    assert len(computed) == 2


def compute_cell_key(source, compiled=True):
    names = {"__name__": __name__}
    exec(source, names)
    cell, *_ = build_cells(**GRID | {"policies": [names["Edited"]]})
    return CellKeys(compiled).compute_key(cell.config, cell.config.build_state())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("% self.step", "// self.step"),
        ("arm + SHIFT", "arm - SHIFT"),
        ("0, [1]", "1, [1]"),
        ("0, [1]", "0, [2]"),
        ("[:2]", "[:3]"),
        ("step = 2", "step = 1"),
        ("arm=0", "arm=1"),
    ],
)
def test_edited_code_changes_cell_key(old, new):
    assert compute_cell_key(USER_POLICY) != compute_cell_key(USER_POLICY.replace(old, new))


def test_comment_keeps_cell_key():
    assert compute_cell_key(USER_POLICY) == compute_cell_key(f"# A remark.\n{USER_POLICY}")


def test_uncompiled_user_code_never_reuses_a_key():
    assert compute_cell_key(USER_POLICY, compiled=False) != compute_cell_key(
        USER_POLICY, compiled=False
    )
