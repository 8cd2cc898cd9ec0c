import json

import numpy as np
import polars as pl
import pytest
from checks import assert_mean, require_real_data

import steadyarm as sa
from steadyarm.live.stored import Store

ESTIMATORS = ("ips", "snips", "dm", "dr")


def create_log(arms, rewards, propensities, **columns):
    return pl.DataFrame({"arm": arms, "reward": rewards * 1, "propensity": propensities, **columns})


@pytest.fixture
def log():
    """Arm a has 75% of the rows and a mean of 0.2. Arm b has a mean of 0.6."""
    rows = [("a", index < 3, 0.75) for index in range(15)]
    rows += [("b", index < 3, 0.25) for index in range(5)]
    return create_log(*map(np.array, zip(*rows * 50, strict=True)))


def generate_contextual_log(seed=0, row_count=20_000):
    """The logging policy depends on the device. Arm a pays 0.5 on ios, and b pays 0.3 on web."""
    random = np.random.default_rng(seed)
    is_ios = random.random(row_count) < 0.5
    shares = np.where(is_ios, 0.8, 0.3)
    is_a = random.random(row_count) < shares
    rates = np.where(is_a, np.where(is_ios, 0.5, 0.1), np.where(is_ios, 0.2, 0.3))
    rewards = random.random(row_count) < rates
    columns = {"device": np.where(is_ios, "ios", "web"), "dwell": rewards * 30}
    return create_log(
        np.where(is_a, "a", "b"), rewards, np.where(is_a, shares, 1 - shares), **columns
    )


def choose_by_device(context):
    return "a" if context["device"] == "ios" else {"b": 1.0}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_fixed_allocation_gives_the_weighted_mean(log, estimator):
    estimate = sa.evaluate_policy(log, {"a": 0.2, "b": 0.8}, estimator=estimator)
    assert estimate.value == pytest.approx(0.52, abs=0.005 if estimator[0] == "d" else 1e-12)
    # The variances of w·r, and of w·(r − 0.52), which that of w·(r − q) nearly equals.
    margin = 1.96 * np.sqrt((1.276 if estimator == "ips" else 0.645) / 1000)
    assert (estimate.low, estimate.high) == pytest.approx((0.52 - margin, 0.52 + margin), abs=0.005)
    assert estimate.effective_sample_size == pytest.approx(1000 / (0.04 / 0.75 + 0.64 / 0.25))


def test_thompson_log_gives_the_reference_values():
    path = require_real_data("open-bandit-thompson-men.csv")
    policy = dict.fromkeys(range(34), 1 / 34)
    for estimator, expected in (("ips", 0.0030086263), ("snips", 0.0031894232)):
        estimate = sa.evaluate_policy(path, policy, estimator=estimator, arm="item_id")
        assert estimate.value == pytest.approx(expected, abs=1e-10)
        assert estimate.effective_sample_size == pytest.approx(655.7, abs=0.05)


def test_log_with_one_extreme_weight_has_too_little_overlap():
    path = require_real_data("open-bandit-thompson-women.csv")
    for estimator, expected in (("ips", 0.0074375775), ("snips", 0.0023730461)):
        with pytest.warns(sa.OverlapWarning, match="effective sample size is 2.08"):
            estimate = sa.evaluate_policy(path, estimator=estimator)
        assert (estimate.value, estimate.low, estimate.high) == pytest.approx((expected, 0, 1))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("policy", "expected"), [(choose_by_device, 0.4), ({"a": 1}, 0.3)])
def test_contextual_logging_does_not_confound(estimator, policy, expected):
    estimate = sa.evaluate_policy(generate_contextual_log(), policy, estimator=estimator)
    # Four standard errors.
    assert estimate.value == pytest.approx(expected, abs=0.02)


def test_reward_model_uses_only_named_or_read_columns():
    log = generate_contextual_log()
    implicit = sa.evaluate_policy(log, choose_by_device, estimator="dr")
    assert implicit.notes[-1] == 'Fitted rewards on "arm" and "device".'
    plain, fitted = (
        sa.evaluate_policy(log, estimator="dr", context=context) for context in (None, ["device"])
    )
    assert fitted.high - fitted.low < plain.high - plain.low


def test_cross_fitting_does_not_memorize_noise():
    errors, ratios = [], []
    for seed in range(10):
        random = np.random.default_rng(seed)
        columns = {f"x{index}": random.integers(20, size=300) for index in range(6)}
        arms, rewards = random.integers(2, size=(2, 300))
        log = create_log(arms, rewards, 0.5, **columns)
        fitted, plain = (
            sa.evaluate_policy(log, {0: 1}, estimator="dr", context=list(context))
            for context in (columns, [])
        )
        ratios.append((fitted.high - fitted.low) / (plain.high - plain.low))
        errors.append(fitted.value - 0.5)
    assert_mean(errors, 0)
    # In-sample residuals would be smaller than those of the plain mean.
    assert np.mean(ratios) > 1


@pytest.mark.parametrize("kind", ["heavy weights", "sticky visitors"])
def test_intervals_have_their_coverage(kind):
    random, misses, run_count = np.random.default_rng(1), 0, 80
    for _ in range(run_count):
        share, group_size = (0.01, 1) if kind == "heavy weights" else (0.5, 50)
        users = np.arange(5000) // group_size
        arms = (random.random(5000) < share)[users] * 1
        rates = 0.02 * random.gamma(1, 1, 5000)[users] * (1 + arms)
        propensities = np.where(arms, share, 1 - share)
        log = create_log(arms, random.random(5000) < rates, propensities, user_id=users)
        estimate = sa.evaluate_policy(log, "uniform")
        misses += not estimate.low <= 0.03 <= estimate.high
    assert misses <= 0.05 * run_count + 2 * np.sqrt(0.05 * 0.95 * run_count)


def test_repeated_rows_of_a_source_do_not_narrow_the_interval(log):
    log = log.with_row_index("user_id")
    once, repeated = (sa.evaluate_policy(pl.concat([log] * count)) for count in (1, 10))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high), abs=0.002)


def test_allocation_is_renormalized_over_the_available_arms(log):
    only_a = log.filter(pl.col("arm") == "a").head(300).with_columns(propensity=1.0)
    parts = [log.with_columns(available_arms=pl.lit('["a", "b"]'))]
    parts.append(only_a.with_columns(available_arms=pl.lit('["a"]')))
    estimate = sa.evaluate_policy(pl.concat(parts), {"a": 0.2, "b": 0.8})
    assert estimate.value == pytest.approx((1000 * 0.52 + 300 * 0.2) / 1300)
    with pytest.raises(sa.InputError, match="available arms in row 1001"):
        sa.evaluate_policy(pl.concat(parts), {"b": 1})
    with pytest.warns(sa.OverlapWarning, match="mean importance weight is 0.769"):
        sa.evaluate_policy(pl.concat([log, only_a]), {"b": 1})


def test_clicks_among_pending_rows_are_skipped(log):
    recent = log.with_columns(pl.col("reward").replace(0, None)).reverse()
    estimate = sa.evaluate_policy(pl.concat([log, recent]))
    assert (estimate.value, estimate.row_count) == (pytest.approx(0.4), 1000)


def test_ratings_keep_their_units(log):
    ratings = log.with_columns(pl.col("reward") * 4 - 2)
    plain, scaled = sa.evaluate_policy(log), sa.evaluate_policy(ratings, reward_range=(-2, 2))
    assert (scaled.low, scaled.high) == pytest.approx((4 * plain.low - 2, 4 * plain.high - 2))
    with pytest.raises(sa.InputError, match="--range"):
        sa.evaluate_policy(ratings)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("sign", "reward_range"), [(1, (0, 1)), (-1, (-1, 0))])
def test_costs_are_reported_as_logged(log, estimator, sign, reward_range):
    log = log.with_columns(pl.col("reward") * sign)
    rewards = sa.evaluate_policy(log, {"b": 1}, estimator=estimator, reward_range=reward_range)
    costs = sa.evaluate_policy(log.rename({"reward": "cost"}), {"b": 1}, estimator=estimator)
    assert costs.value == pytest.approx(0.6 * sign, abs=0.005)
    assert (costs.low, costs.high) == pytest.approx((rewards.low, rewards.high))
    assert (costs.is_cost, rewards.is_cost) == (True, False)
    assert not any("minus" in note for note in costs.notes)


def test_callable_gets_booleans_from_a_text_file(tmp_path):
    log = generate_contextual_log().with_columns(pl.col("device") == "ios")
    log.write_csv(path := tmp_path / "log.csv")
    estimate = sa.evaluate_policy(path, lambda context: "a" if context["device"] else "b")
    assert estimate.value == pytest.approx(0.4, abs=0.02)


def test_numeric_keys_match_numeric_names(log):
    log = log.with_columns(pl.col("arm").replace_strict({"a": 1.0, "b": 2.5}))
    assert sa.evaluate_policy(log, {1: 0.5, np.float64(2.5): 0.5}).value == pytest.approx(0.4)


def test_callable_gets_numbers_and_text_from_a_text_file(log, tmp_path):
    log.with_columns(age=0.5, floor=3, code=pl.lit("007")).write_csv(tmp_path / "log.csv")
    contexts = []
    sa.evaluate_policy(tmp_path / "log.csv", lambda context: contexts.append(context) or "a")
    assert contexts == [{"age": 0.5, "floor": 3, "code": "007"}]


def test_agent_and_its_file_give_its_current_allocation(log, tmp_path):
    agent = sa.Agent("thompson", ["a", "b"], seed=1, compiled=False)
    agent.record(agent.choose(among=["b"]).id, 1.0)
    agent.save(tmp_path / "agent.npz")
    expected = 0.2 + 0.4 * agent.probabilities()["b"]
    for policy in (agent, tmp_path / "agent.npz"):
        assert sa.evaluate_policy(log, policy).value == pytest.approx(expected)


def test_stored_experiment_gives_its_current_allocation(log, tmp_path):
    with Store(tmp_path / "store.db") as store:
        experiment = store.create("test", "thompson", ["a", "b"], seed=1)
        experiment.record(experiment.choose(among=["b"]).id, 1.0)
        expected = 0.2 + 0.4 * experiment.probabilities()["b"]
        assert sa.evaluate_policy(log, experiment).value == pytest.approx(expected)


def test_export_is_evaluated_without_options(tmp_path):
    with Store(tmp_path / "store.db") as store:
        experiment = store.create("test", "thompson", ["=a", "b "], seed=1, floor=0.3)
        with experiment.batch():
            for visit in range(300):
                decision = experiment.choose(among=["=a"] if visit % 3 == 0 else None)
                experiment.record(decision.id, decision.arm == "=a")
        experiment.export(tmp_path / "log.csv")
    estimate = sa.evaluate_policy(tmp_path / "log.csv", {"=a": 0.5, "b ": 0.5})
    assert 0.5 < estimate.low < 2 / 3 < estimate.high < 0.8


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"a": 0.5, "b": 0.2}, "sum to 1, not 0.7"),
        ({"a": 1.5, "b": -0.5}, 'arm "b" must be at least 0'),
        ({"a": 0.5, "c": 0.5}, 'never shows. Unknown arm "c"'),
        (lambda context: None, "not NoneType"),
        (lambda context: context["age"], 'Unknown context column "age"'),
        ([0.5, 0.5], "not list"),
    ],
)
def test_invalid_policy_is_rejected(log, policy, message):
    with pytest.raises(sa.InputError, match=message):
        sa.evaluate_policy(log, policy)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_missing_propensities_are_rejected(log, estimator):
    with pytest.raises(sa.InputError, match="no column of propensities"):
        sa.evaluate_policy(log.drop("propensity"), estimator=estimator)
    for value in (0.0, None):
        invalid = log.with_columns(pl.col("propensity").replace(0.25, value))
        with pytest.raises(sa.InputError, match=r"row 16: .* blank or 0"):
            sa.evaluate_policy(invalid, estimator=estimator)


def test_command_accepts_each_kind_of_policy(command, log, tmp_path):
    path, plugin = tmp_path / "log.csv", tmp_path / "rules.py"
    log.with_columns(pl.col("arm").replace("b", "b, c=d")).write_csv(path)
    plugin.write_text("def choose(context):\n    return 'a'\n")
    for arguments, expected in [
        ([], 0.4),
        (["--allocation", "a=20%, b, c=d=0.8"], 0.52),
        (["--plugin", plugin, "--function", "choose"], 0.2),
    ]:
        result = command("evaluate", path, *arguments, "--json")
        assert json.loads(result.out)["value"] == pytest.approx(expected)
    assert "ARM=SHARE" in command("evaluate", path, "--allocation", "a").err


def test_command_prints_no_estimate_without_overlap(command, log, tmp_path):
    log.head(20).write_csv(path := tmp_path / "log.csv")
    status, out, err = command("evaluate", path)
    assert (status, out.split()[3]) == (2, "unknown")
    assert "Too little overlap" in err
    assert json.loads(command("evaluate", path, "--json").out)["value"] is None
