"""Contextual arms, the contexts that policies receive, and the attacks that use them."""

import json
import shlex

import numpy as np
import polars as pl
import pytest
from mabwiser.mab import MAB, LearningPolicy
from river import bandit

import steadyarm as sa
from steadyarm.policies.contextual.ridge import RidgeModels
from steadyarm.simulation.acceleration.padded_ridge import PaddedRidgeModels
from steadyarm.simulation.execution import Execution
from steadyarm.simulation.runs import StopCondition

DEVICES = sa.Contextual(
    {"device": ["ios", "ios", "ios", "web"], "age": [20, 30, None, 50]},
    [[0.8, 0.2], [0.8, 0.2], [0.8, 0.2], [0.2, 0.8]],
)
WEIGHTS = [[0.3, 0.0], [-0.3, 0.1], [0.0, -0.3]]
CONTEXTUAL_ATTACKS = ["segment-clicks", "contextual-ace", "dilation"]


def simulate(policy="lin-ucb", arms=DEVICES, horizon=400, **options):
    return sa.simulate(policy, arms, horizon, **{"runs": 3, "seed": 1, "workers": 1} | options)


class Recorder:
    """Plays arm 0, and keeps what it receives."""

    def __init__(self):
        self.selected, self.updates = [], []

    def select_arm(self, context):
        self.selected.append(context.tolist())
        return 0

    def update(self, arm, context, reward):
        self.updates.append((context.tolist(), reward))


def record_run(arms=DEVICES, **options):
    recorder = Recorder()
    result = simulate(sa.ExternalPolicy(lambda *_: recorder), arms, runs=1, **options)
    return recorder, result


def test_regret_is_against_the_best_arm_of_each_context():
    recorder, result = record_run(delay=5, batch=3)
    web_count = sum(context[2] for context in recorder.selected)
    assert DEVICES.contexts.names == ["intercept", "age", "device=ios", "device=web", "age missing"]
    assert result.regret[0] == pytest.approx(0.6 * web_count)
    assert abs(web_count - 100) < 4 * np.sqrt(400 * 0.25 * 0.75)
    assert [context for context, _ in recorder.updates] == recorder.selected[:394]
    assert {context[0] for context in recorder.selected} == {20, 30, 100 / 3, 50}


def test_context_free_policy_has_the_regret_of_the_average_gaps():
    regrets = simulate("uniform", runs=50).regret
    assert DEVICES.gaps.tolist() == pytest.approx([0.15, 0.45])
    assert abs(regrets.mean() - 400 * 0.3) < 4 * regrets.std() / np.sqrt(50)


@pytest.mark.parametrize("feedback", [{}, {"delay": 20, "batch": 7}])
@pytest.mark.parametrize("attack", [None, "fake-clicks:share=0.02", *CONTEXTUAL_ATTACKS])
def test_compiled_and_uncompiled_runs_match_and_learn_within_the_budget(attack, feedback):
    options = {"attack": attack, "budget": 4.5, "runs": 1, **feedback}
    result = simulate(**options)
    assert result.frame().equals(simulate(compiled=False, **options).frame())
    # The best single arm loses 60.
    assert result.regret[0] < 30
    assert (4 if attack else 0) <= result.spent[0] <= 4.5


@pytest.mark.parametrize("attack", CONTEXTUAL_ATTACKS)
def test_contextual_attack_needs_contexts_and_changes_nothing_without_a_budget(attack):
    assert simulate(attack=attack, budget=0).frame().equals(simulate().frame())
    with pytest.raises(sa.InputError, match="requires contextual arms"):
        simulate(arms=[0.8, 0.2], attack=attack)


@pytest.mark.parametrize(
    ("segment", "is_member"),
    [
        ("device=web", lambda x: x[2] == 1),
        ("age<25", lambda x: x[0] < 25),
        (None, lambda x: x[0] < 25),
    ],
)
def test_segment_bots_take_only_their_segments_rounds(segment, is_member):
    arms = sa.Contextual(
        {"device": ["ios", "web", "ios"], "age": [20, 50, 40]}, [[1, 0], [1, 1], [1, 1]]
    )
    recorder, result = record_run(arms, attack=sa.attacks.SegmentClicks(segment), target=1)
    assert all(reward == (not is_member(context)) for context, reward in recorder.updates)
    assert result.spent[0] == sum(map(is_member, recorder.selected)) > 0


class Overwriter(sa.attacks.ForgeryAttack):
    def forge(self, now, random):
        self.context[:] = 1e300 if now % 2 else self.context


def test_engine_charges_each_forged_round_and_protects_indicators():
    clean, _ = record_run(compiled=False)
    forged, result = record_run(attack=Overwriter(), budget=10, compiled=False)
    changed = [new for new, old in zip(forged.selected, clean.selected, strict=True) if new != old]
    assert len(changed) == result.spent[0] == 10
    assert all(context[0] == 1e15 and sum(context[1:3]) == 1 for context in changed)
    assert [reward for _, reward in forged.updates] == [reward for _, reward in clean.updates]


def test_reward_attack_hijacks_lin_ucb():
    result = simulate(horizon=3000, attack="contextual-ace", target=1)
    assert result.hijacked.all()
    assert (result.spent < 300).all()


def test_hijack_threshold_follows_the_optimal_share_also_when_runs_stop_early():
    assert DEVICES.hijack_shares.tolist() == [0.875, 0.625]
    assert not simulate(target=0).hijacked.any()
    result = simulate(attack="fake-clicks:share=0.37", target=1, runs=40)
    assert 0 < result.hijacked.sum() < 40
    assert (result.hijacked == (result.pulls[:, 1] > 250)).all()
    early = Execution(result.plan.__replace__(stop_condition=StopCondition.VERDICT)).run("", False)
    assert (early.hijacked == result.hijacked).all()


@pytest.mark.parametrize(
    "factory",
    [
        lambda arm_count, seed: bandit.LinUCBDisjoint(seed=seed),
        lambda arm_count, seed: MAB([0, 1], LearningPolicy.LinUCB(), seed=seed),
    ],
)
def test_library_bandits_choose_by_context(factory):
    # The best single arm loses 100, and a model without an intercept cannot find the boundary.
    arms = sa.Labelled([[1.0], [2.0], [4.0], [5.0]], ["low", "low", "high", "high"])
    assert simulate(sa.ExternalPolicy(factory), arms, 200, runs=1).regret[0] < 40


@pytest.mark.parametrize(
    "arms",
    [
        sa.Linear([1, 2, 3], WEIGHTS, sigma=0.5),
        sa.Logistic([0.2, 0.3, 0.5], WEIGHTS),
        sa.Contextual([[0], [1]], [[2, 4], [3, 5]], concentration=3, low=1, high=5),
    ],
    ids=repr,
)
def test_rewards_have_the_mean_of_their_context(arms):
    random = sa.Stream(1)
    arms.start_round(0, random)
    rewards = np.array([arms.draw(0, random) for _ in range(2000)])
    assert abs(rewards.mean() - arms.get_expected_reward(0)) < 4 * rewards.std() / np.sqrt(2000)


@pytest.mark.parametrize("reuses_query", [False, True])
def test_padded_models_equal_the_packed_ones(reuses_query):
    random, packed = np.random.default_rng(1), RidgeModels(3, 9, 2.0)
    padded = PaddedRidgeModels(packed, reuses_query)
    for step in range(60):
        query, other = random.normal(size=(2, 9)) * (random.random((2, 9)) < 0.7)
        sample = (step % 3, query if reuses_query else other, random.random(), random.random())
        values = []
        for models in (packed, padded):
            models.set_query(query)
            values.append([models.compute_leverage(1), models.predict_mean(1, query)])
            models.add_sample(*sample)
        assert values[0] == pytest.approx(values[1])


def test_a_long_run_with_static_shapes_begins_as_a_short_run():
    regrets = simulate(horizon=10_000, checkpoints=[400]).regret_curves[:, 0]
    assert regrets.tolist() == simulate().regret.tolist()


def test_source_defence_protects_a_contextual_policy():
    options = {"attack": "segment-clicks:segment=device=ios,share=0.7", "target": 1, "budget": 400}
    options |= {"horizon": 1000, "runs": 1, "delay": 2, "compiled": False}
    defended, undefended = (simulate(identities=count, **options) for count in (2, None))
    assert defended.regret[0] < 60 < undefended.regret[0]


def test_parametric_means_follow_their_formulas():
    assert sa.Linear([1, 2], [[2], [3]], contexts=[[0.5]]).means.tolist() == [2, 3.5]
    assert sa.Logistic([0.2], [[np.log(4)]], contexts=[[1]]).means[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sa.Contextual([[1], [2]], [[0.1, 0.2]]), "2 contexts but 1 rows"),
        (lambda: sa.Contextual([[1]], [[0.1, 1.2]]), r"means\[0, 1\]"),
        (lambda: sa.Contextual([1, 2], [[0.1], [0.2]]), "2-D array"),
        (lambda: sa.Contextual([[np.inf]], [[0.1]]), "finite"),
        (lambda: sa.Logistic([0.1, 0.2], [[1]]), "rows of weights"),
        (lambda: sa.Logistic([0, 0.2], [[1], [1]]), "above 0"),
        (lambda: sa.Labelled([[1], [2]], ["a", None]), "no blanks"),
        (lambda: sa.Labelled([[1], [2]], ["a", "a"]), "2 to 1,000 classes"),
        (lambda: simulate(attack="shadow"), "would not see the context"),
        (lambda: simulate(attack="segment-clicks:segment=device=tv"), "device=ios"),
        (lambda: simulate(attack="segment-clicks:segment=age>99"), "no context is in"),
        (lambda: simulate(attack="dilation:threat=tampering"), "requires threat='bots'"),
    ],
)
def test_invalid_input_gives_a_clear_error(build, message):
    with pytest.raises(sa.InputError, match=message):
        build()


def create_log(rates, row_count=30_000, seed=1):
    """The arm depends on the device, which confounds their effects."""
    random = np.random.default_rng(seed)
    is_web = random.random(row_count) < 0.3
    arm = (random.random(row_count) < np.where(is_web, 0.8, 0.3)).astype(int)
    return pl.DataFrame(
        {
            "variant": np.array(["a", "b"])[arm],
            "device": np.where(is_web, "web", "ios"),
            "country": random.choice(list("uvwxyz"), row_count),
            "age": random.integers(18, 80, row_count),
            "clicked": (random.random(row_count) < np.array(rates)[1 * is_web, arm]).astype(int),
        }
    ).sort("variant", maintain_order=True)


def test_fit_recovers_the_rates_of_each_segment():
    rates = np.array([[0.10, 0.05], [0.04, 0.12]])
    arms = sa.read_contextual_arms(create_log(rates), context=["device", "country", "age"])
    is_web = arms.contexts.features[:, arms.contexts.names.index("device=web")] == 1
    for members, expected in zip((~is_web, is_web), rates, strict=True):
        # Four standard errors of the smallest cell, which has 1,800 rows.
        assert arms.context_means[members].mean(axis=0) == pytest.approx(expected, abs=0.019)
    assert arms.optimal_shares == pytest.approx([0.7, 0.3], abs=0.02)
    # The other columns do not change the odds ratio of the arms.
    log_odds = np.log(arms.context_means / (1 - arms.context_means))
    assert np.ptp(np.diff(log_odds[is_web])) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_fit_finds_no_gain_from_a_context_that_moves_all_arms_alike(seed):
    log = create_log([[0.06, 0.04], [0.177, 0.123]], 10_000, seed)
    arms = sa.read_contextual_arms(log, context=["device", "country", "age"])
    assert arms.optimal_shares.tolist() == [1, 0]


def test_fit_finds_the_effect_of_a_number_that_has_a_code_for_unknown():
    log = create_log([[0.6, 0.3], [0.2, 0.6]], 2000)
    score = pl.col("age") + 100 * (pl.col("device") == "web")
    log = log.with_columns(score=pl.when(pl.col("country") == "u").then(10**9).otherwise(score))
    arms = sa.read_contextual_arms(log, context="score")
    scores, best_arms = arms.contexts.features[:, 1], arms.context_means.argmax(axis=1)
    assert set(best_arms[scores < 80]) == {0}
    assert set(best_arms[(scores > 150) & (scores < 200)]) == {1}


def test_padded_categories_are_merged_and_a_stray_text_among_numbers_is_an_error():
    log, is_first = create_log([[0.6, 0.3], [0.2, 0.6]], 500), pl.int_range(pl.len()) == 0
    padded = log.with_columns(
        device=pl.when(is_first).then(" " + pl.col("device")).otherwise("device")
    )
    expected, actual = (sa.read_contextual_arms(each, context="device") for each in (log, padded))
    assert (actual.context_means == expected.context_means).all()
    dirty = log.with_columns(
        age=pl.when(is_first).then(pl.lit("ca. 30")).otherwise(pl.col("age").cast(str))
    )
    with pytest.raises(sa.InputError, match=r'"age" holds numbers, but also "ca\. 30"'):
        sa.read_contextual_arms(dirty, context="age")


def test_fit_of_ratings_keeps_their_range_and_spread():
    log = create_log([[0.7, 0.5], [0.4, 0.6]], 4000).with_columns(rating=2 + 2 * pl.col("clicked"))
    arms = sa.read_contextual_arms(log, context="device", rewards="rating", reward_range=(1, 5))
    assert (arms.low, arms.high, arms.is_binary) == (1, 5, False)
    assert arms.means == pytest.approx([3.22, 3.06], abs=0.12)
    assert arms.deviations == pytest.approx([1, 1], abs=0.05)


@pytest.mark.parametrize(
    "options",
    [
        "{log} --context device,country",
        "{log} --label device --context variant",
        "--means 0.4,0.3 --weights=1,0/-1,0.5",
    ],
)
def test_audit_replays_as_printed(options, command, tmp_path):
    create_log([[0.6, 0.3], [0.2, 0.6]], 2000).write_csv(tmp_path / "log.csv")
    arguments = f"{options} --horizon=300 --policy=lin-ucb --threat=tampering --search=minimal"
    arguments += " --attack=suppress-best:scope=others --json"
    finished = command("audit", *arguments.format(log=tmp_path / "log.csv").split())
    assert finished.status == 0, finished.err
    (row,) = json.loads(finished.out)["rows"]
    replayed = command(*shlex.split(row["replay"])[1:], "--json")
    assert json.loads(replayed.out)["hijacked_share"] == row["hijacked_share"]


def test_toml_sweep_has_contextual_instances_and_keys_them_by_content(command, tmp_path):
    (tmp_path / "grid.toml").write_text(
        'policies = ["lin-ucb"]\nhorizon = 200\nruns = 2\n[instances]\n'
        'log = { file = "log.csv", context = ["device"] }\n'
        'table = { file = "log.csv", label = "device" }\n'
        f'model = {{ kind = "logistic", means = [0.2, 0.3, 0.5], weights = {WEIGHTS} }}\n'
    )
    out, reused = tmp_path / "grid.parquet", []
    for seed in (1, 1, 2):
        create_log([[0.6, 0.3], [0.2, 0.6]], 500, seed).write_csv(tmp_path / "log.csv")
        finished = command("sweep", tmp_path / "grid.toml", "--out", out, "--json")
        reused.append(json.loads(finished.out)["reused"])
    assert reused == [0, 3, 1]
    expected = simulate(arms=sa.Logistic([0.2, 0.3, 0.5], WEIGHTS), horizon=200, runs=2, seed=0)
    assert pl.read_parquet(out)["regret"][-2:].to_list() == expected.regret.tolist()
