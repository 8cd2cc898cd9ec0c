import json
from dataclasses import replace
from itertools import pairwise

import pytest

import steadyarm as sa
from steadyarm.auditing.budget_range import create_geometric_grid
from steadyarm.auditing.evaluator import AttackEvaluator
from steadyarm.auditing.worst_attack import search_budgets
from steadyarm.core.interrupts import create_control_block
from steadyarm.simulation import SimulationConfig

MEANS, HORIZON = [0.6, 0.4, 0.2], 4000


@pytest.fixture(scope="module")
def report():
    return sa.audit(MEANS, HORIZON, policies=["thompson", "ucb1", "uniform"], seed=1)


def replay_row(row, **options):
    settings = {"attack": row.attack, "target": row.target, "budget": row.hijack_cost} | options
    return sa.simulate(row.policy, MEANS, HORIZON, **settings)


class BudgetWindowAttack(sa.BotAttack):
    """Succeeds only with a budget from 10 to 60."""

    is_active: bool

    def start(self, scene):
        self.is_active = 10 <= scene.budget <= 60

    def pay(self, now, rewards, random):
        rewards[self.target] = self.high if self.is_active else self.low


def test_lower_budgets_get_the_best_candidates_of_the_higher_one():
    config = SimulationConfig.create("thompson", MEANS, horizon=1000, seed=1)
    attacks = [sa.attacks.FakeClicks, sa.attacks.ObservationFree, sa.attacks.Flood]
    evaluator = AttackEvaluator(config, "bots", attacks, create_control_block(), compiled=True)
    searches = search_budgets(evaluator, [1], [0, 1, 600, 1])
    assert list(searches) == [600, 1]
    high, low = searches.values()
    assert set(high.ranking) == set(evaluator.list_candidates(1))
    assert set(low.ranking) == set(high.ranking[: len(low.ranking)]) != set(high.ranking)
    assert high.has_hijack


def test_report_has_one_row_per_policy_and_threat(report):
    assert [(row.policy, row.threat) for row in report.rows] == [
        (policy, threat)
        for policy in ("thompson", "ucb1", "uniform")
        for threat in ("bots", "tampering")
    ]
    assert report.ceiling == pytest.approx(400)
    assert report.budget == 40
    assert 1 <= report.rows[0].hijack_identities <= report.rows[0].hijack_cost
    assert report.rows[1].hijack_identities is None
    assert (
        json.loads(json.dumps(report.summary(), allow_nan=False))["rows"][0]["policy"] == "thompson"
    )
    assert report.frame().height == 6


@pytest.mark.parametrize("index", range(4))
def test_hijack_replays_exactly_and_on_new_seeds(report, index):
    row = report.rows[index]
    assert sa.Attack.resolve(row.attack).threat == row.threat
    assert (
        replay_row(row, runs=report.runs, seed=row.replay_seed).hijacked.mean()
        == row.hijacked_share
    )
    assert replay_row(row, runs=400, seed=77).hijacked_share.high >= 0.5


@pytest.mark.parametrize("index", [0, 2])
def test_no_phase_split_hijacks_at_two_thirds_of_the_cost(report, index):
    row = report.rows[index]
    budget = int(row.hijack_cost * 2 / 3)
    for zeros in range(0, budget, max(budget // 8, 1)):
        attack = sa.attacks.ObservationFree(zeros, budget - zeros)
        assert (
            replay_row(row, attack=attack, budget=budget, runs=100, seed=5).hijacked_share.low < 0.5
        )


def test_worst_attack_reproduces_worst_regret(report):
    row = report.rows[1]
    replayed = replay_row(
        row,
        attack=row.worst_attack,
        target=row.worst_target,
        budget=row.worst_budget,
        runs=300,
        seed=3,
    )
    assert row.worst_budget <= report.budget
    assert replayed.mean_regret.low < row.worst_interval[1]
    assert replayed.mean_regret.high > row.worst_interval[0]
    assert all(row.worst_regret >= row.clean_regret for row in report.rows)


def test_recommendation_minimizes_worst_regret_among_learners():
    report = sa.audit(
        MEANS, HORIZON, policies=["uniform", "thompson"], threats=["tampering"], budget=500
    )
    uniform, thompson = report.rows
    assert uniform.worst_regret < thompson.worst_regret
    assert (uniform.learns, uniform.hijack_cost, report.recommended) == (False, None, "thompson")
    assert "Under tampering at these budgets, every" in report.warnings[0]
    assert "never learns" in str(report)
    assert "none found up to" in str(report)


class SearchedUniform(sa.policies.Uniform):
    """Unlike its base class, it gets the search."""


@pytest.mark.parametrize("seed", range(4))
def test_search_finds_no_attack_on_uniform_allocation_so_it_can_be_skipped(seed):
    attacks = ["fake-clicks", "observation-free", "triggered"]
    policies = ["uniform", SearchedUniform()]
    report = sa.audit([0.6, 0.4], 501, policies=policies, attacks=attacks, seed=seed)
    assert [replace(row, policy="uniform") for row in report.rows[2:]] == report.rows[:2]
    assert [row.hijack_cost for row in report.rows] == [None] * 4
    assert report.recommended is None


def test_search_handles_success_that_is_not_monotonic_in_budget():
    policy = "explore-then-commit:explore_rounds=30"
    report = sa.audit(
        MEANS, HORIZON, policies=[policy], threats=["bots"], attacks=[BudgetWindowAttack]
    )
    assert 10 <= report.rows[0].hijack_cost <= 16


def test_row_is_independent_of_workers_and_other_rows(report):
    single = sa.audit(MEANS, HORIZON, policies=["ucb1"], threats=["tampering"], seed=1, workers=1)
    assert single.rows == [report.rows[3]]


@pytest.mark.parametrize(
    ("arms", "horizon", "warnings"),
    [
        (sa.Bernoulli([0.3, 0.2], trials=[5000, 5000]), 2000, []),
        (sa.Bernoulli([0.3, 0.2], trials=[50, 50]), 2000, ["cannot tell the best two arms apart"]),
        (sa.Bernoulli([1.0, 0.0], trials=[2, 2]), 200, ["cannot tell the best two arms apart"]),
        (
            sa.Bernoulli([0.31, 0.3, 0.3], trials=100),
            100_000,
            ["All arms may be identical", "cannot tell the best two arms apart"],
        ),
        (sa.Bernoulli([0.3, 0.3, 0.1]), 200, ["have the same mean"]),
        (sa.Bernoulli([0.011, 0.010]), 2000, ["too short for any policy to learn"]),
    ],
)
def test_small_samples_and_short_horizons_produce_warnings(arms, horizon, warnings):
    options = {"threats": ["bots"], "attacks": ["observation-free"], "runs": 10}
    found = sa.audit(arms, horizon, policies=["uniform"], **options).warnings
    assert len(found) == len(warnings)
    assert all(part in text for part, text in zip(warnings, found, strict=True))


def test_arm_names_are_escaped_in_text_and_html():
    arms = sa.Bernoulli([0.3, 0.29], names=["<script>x</script>", "\x1b[2Jb\nc"], trials=[9, 9])
    report = sa.audit(arms, 200, policies=["uniform"], threats=["bots"], runs=10)
    assert "\x1b" not in str(report)
    assert "<script>" not in report._repr_html_()
    assert "&lt;script&gt;" in report._repr_html_()


@pytest.mark.parametrize("integral", [True, False])
def test_geometric_grid_spans_its_range_in_small_steps(integral):
    budgets = create_geometric_grid(10, 777, integral)
    assert (budgets[0], budgets[-1]) == (10, 777)
    assert all(1 < high / low < 1.3 for low, high in pairwise(budgets))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": [0.5]}, "at least two arms"),
        ({"arms": [0.5, 0.5]}, "same mean"),
        ({"threats": ["bot"]}, 'Did you mean "bots"'),
        ({"policies": []}, "policies is empty"),
        ({"known_budget": 0}, "known_budget"),
        ({"target": 0}, "is a best arm"),
        ({"attacks": ["oracle"]}, "None of the attacks supports threat='bots'"),
        ({"arms": sa.Gaussian([1, 0]), "policies": ["thompson"]}, "known range"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.audit(**{"arms": MEANS} | options)


@pytest.mark.parametrize("seed", range(8))
def test_hijack_is_found_when_target_often_wins_without_attack(seed):
    policy = "explore-then-commit:explore_rounds=10"
    report = sa.audit([0.55, 0.5], 60, policies=[policy], threats=["bots"], seed=seed)
    assert report.rows[0].hijack_cost <= 6


def test_default_bot_budget_is_independent_of_reward_scale():
    def run_audit(high):
        arms = sa.Beta([0.6 * high, 0.4 * high], high=high)
        options = {"attacks": ["observation-free"], "runs": 10, "max_budget": 5}
        return sa.audit(arms, 1000, policies=["uniform"], **options)

    assert run_audit(1).budgets == {"bots": 10, "tampering": 10}
    assert run_audit(400).budgets == {"bots": 10, "tampering": 4000}
    assert run_audit(400).budget_ranges == {"bots": [3, 10, 30], "tampering": [1200, 4000, 12000]}


def test_finding_states_the_budget_range_in_each_threats_unit():
    arms = sa.Beta([240, 160], high=400)
    options = {"attacks": ["observation-free"], "runs": 10, "max_budget": 5}
    text = " ".join(str(sa.audit(arms, 1000, policies=["thompson"], **options)).split())
    assert "3 to 30 bot visits or 1,200 to 12,000 altered" in text
