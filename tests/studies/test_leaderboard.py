import hashlib
import json
import math

import pytest
from checks import require_real_data

import steadyarm as sa
from steadyarm.core.compiled import is_built_in
from steadyarm.jit.state import get_fields
from steadyarm.simulation import SimulationConfig
from steadyarm.studies.leaderboard import Cell, baselines, standings, suite
from steadyarm.studies.leaderboard.standings import compute_geometric_mean

SMALL = suite.Mode(
    (
        suite.Instance("one", "a", 4000, "0.9 0.6"),
        suite.Instance("other", "b", 4000, "0.6 0.3 0.2"),
    ),
    rungs=((1, 2), (2, 1)),
    runs=6,
    clean_runs=6,
)
SMALL_DRIFT = suite.DriftInstance("swap", "c", 4000, sa.Piecewise([[0.9, 0.6], [0.4, 0.9]], [1000]))


@pytest.fixture
def small_suite(monkeypatch):
    monkeypatch.setattr(suite, "QUICK", SMALL)
    monkeypatch.setattr(suite, "DRIFT_INSTANCES", (SMALL_DRIFT,))
    monkeypatch.setattr(standings, "HELD_OUT", {"b"})


def test_suite_digest_matches_its_version():
    attacks = []
    for instance in suite.INSTANCES:
        for budget in instance.budgets:
            config = SimulationConfig.create(
                "ucb", instance.means, horizon=instance.horizon, budget=budget
            )
            scene = config.create_scene(config.start_policy())
            attacks += [
                (instance, budget, variant.under(threat).spec)
                for threat in sa.attacks.THREATS
                for attack in map(sa.Attack.get_members().get, suite.ATTACKS)
                if attack.supports_threat(threat)
                for variant in attack.variants(scene, threat)
            ]
    drift = [
        [*instance[:3], {key: value.tolist() for key, value in get_fields(instance.arms).items()}]
        for instance in suite.DRIFT_INSTANCES
    ]
    content = json.dumps([suite.FULL, suite.QUICK, attacks, drift, sorted(suite.HELD_OUT)])
    digest = hashlib.sha256(content.encode()).hexdigest()
    assert (suite.VERSION, digest[:12]) == (2, "58eb2de66ca9")


def test_suite_has_every_built_in_attack_and_tuned_specs_resolve():
    assert set(suite.ATTACKS) == {
        name
        for name, a in sa.Attack.get_members().items()
        if is_built_in(a) and not issubclass(a, sa.attacks.ContextualAttack)
    }
    tuned = [spec for specs in baselines.TUNED_BY_TRACK.values() for spec in specs]
    assert [sa.Policy.resolve(spec).spec for spec in tuned] == tuned


def test_instances_match_the_published_data():
    lines = require_real_data("suite.csv").read_text().split("\n")[1:-1]
    assert [",".join(map(str, instance)) for instance in suite.INSTANCES] == lines


def test_families_have_equal_weight_regardless_of_cell_count():
    def make_cell(family, regret):
        return Cell("p", "unknown", family, "i", "bots", 1, None, regret, error=regret / 10)

    score = compute_geometric_mean([make_cell("a", 1000), make_cell("b", 5), make_cell("b", 20)])
    assert score.mean == pytest.approx(100)
    assert math.log(score.high / 100) == pytest.approx(1.96 * math.sqrt(0.05**2 + 2 * 0.025**2))


@pytest.mark.usefixtures("small_suite")
def test_each_track_ranks_its_policies():
    board = sa.leaderboard(["thompson", "steady", "uniform"], only=True, quick=True)
    assert board.standings()[0].policy == "steady"
    assert [each.policy for each in board.standings("told")] == ["steady"]
    cells = [cell for cell in board.cells if cell.policy == "uniform" and cell.instance == "a"]
    drift = {each.policy: each.score.mean for each in board.standings("drift")}
    assert drift["uniform"] == pytest.approx(1000 * 0.15 + 3000 * 0.25, rel=0.05)
    uniform = next(each for each in board.standings() if each.policy == "uniform")
    assert uniform.halves == pytest.approx({"tuning": 600, "held out": 4000 * 0.7 / 3}, rel=0.05)
    assert [cell.budget for cell in cells] == [0, *[18, 60, 180] * 3]
    assert all(cell.regret == pytest.approx(600, rel=0.05) for cell in cells)
    assert board.frame().height == len(board.cells)


@pytest.mark.usefixtures("small_suite")
def test_command_score_is_independent_of_other_policies(command):
    arguments = ("leaderboard", "--quick", "--only", "--policy", "ucb", "--track", "unknown")
    (single,) = json.loads(command(*arguments, "--json").out)["standings"]
    combined = sa.leaderboard(["ucb", "uniform"], only=True, quick=True, workers=1).standings()
    assert single["score"]["mean"] in [each.score.mean for each in combined]
    assert f"{single['score']['mean']:,.0f} (" in command(*arguments).out


def test_empty_policy_list_is_rejected(command):
    status, _, err = command("leaderboard", "--only", "--policy", "ucb", "--track", "told")
    assert (status, "nothing to rank" in err) == (2, True)
