"""Bandits of other libraries, and hand-written ones."""

import json
import random
import shlex
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from checks import ROOT
from mabwiser.mab import MAB, LearningPolicy
from river import bandit

import steadyarm as sa
from steadyarm.auditing.planning import plan_effort
from steadyarm.simulation import SimulationConfig

MODULE_RANDOM = random.Random(0)


class Greedy:
    def __init__(self, arm_count, seed):
        self.counts, self.totals = np.ones(arm_count), np.ones(arm_count)

    def select_arm(self):
        return np.argmax(self.totals / self.counts)

    def update(self, arm, reward):
        self.counts[arm] += 1
        self.totals[arm] += reward


class CompiledGreedy(sa.Policy):
    counts: sa.Floats
    totals: sa.Floats

    def start(self, game):
        Greedy.__init__(self, game.arms, 0)

    def choose(self, random):
        return int(np.argmax(self.totals / self.counts))

    def learn(self, arm, reward, receipt):
        Greedy.update(self, arm, reward)


class Coin:
    def __init__(self, generator):
        self.generator, self.rewards = generator, []

    def select_arm(self):
        return int(self.generator.random() < 0.5)

    def update(self, arm, reward):
        self.rewards.append(reward)


class GlobalCoin(Coin):
    def select_arm(self):
        return int(MODULE_RANDOM.random() < 0.5)


def simulate(factory, arms=(0.8, 0.3), horizon=200, **options):
    options = {"runs": 6, "seed": 1, "workers": 1} | options
    return sa.simulate(sa.ExternalPolicy(factory), arms, horizon, **options)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("feedback", [{}, {"delay": 7}, {"delay": 3, "batch": 10}])
def test_results_equal_those_of_the_same_algorithm_as_a_policy(feedback, compiled):
    options = {"attack": "observation-free", "budget": 4, "runs": 6, "seed": 1, **feedback}
    actual = simulate(Greedy, (0.6, 0.5), compiled=compiled, **options)
    expected = sa.simulate(CompiledGreedy(), (0.6, 0.5), 200, compiled=False, **options)
    assert (actual.regret_curves == expected.regret_curves).all()
    assert actual.frame().equals(expected.frame())


def test_factory_is_called_once_per_run_with_distinct_seeds():
    calls = []
    simulate(lambda *arguments: calls.append(arguments) or Greedy(*arguments), runs=20)
    assert len(calls) == len(set(calls)) == 20
    assert all(arm_count == 2 and 0 <= seed < 2**31 for arm_count, seed in calls)


@pytest.mark.parametrize(
    "factory",
    [
        lambda arm_count, seed: bandit.ThompsonSampling(seed=seed),
        lambda arm_count, seed: bandit.UCB(delta=1, seed=seed),
        lambda arm_count, seed: MAB(["a", "b"], LearningPolicy.UCB1(), seed=seed),
        lambda arm_count, seed: MAB([0, 1], LearningPolicy.ThompsonSampling(), seed=seed),
    ],
)
def test_library_bandits_learn_despite_partial_clicks(factory):
    result = simulate(
        factory, (0.2, 0.9), runs=3, attack="fake-clicks:threat=tampering", budget=0.5
    )
    assert (result.pulls[:, 1] > 150).all()


@pytest.mark.parametrize(
    "factory",
    [
        lambda arm_count, seed: Coin(random.Random(5)),
        lambda arm_count, seed: Coin(np.random.default_rng()),
        lambda arm_count, seed: Coin(np.random.RandomState(5)),
        lambda arm_count, seed: Coin(np.random),
        lambda arm_count, seed: Coin(random),
        lambda arm_count, seed: GlobalCoin(None),
        lambda arm_count, seed: bandit.RandomPolicy(seed=3),
        lambda arm_count, seed: MAB([0, 1], LearningPolicy.Random()),
    ],
)
def test_runs_are_independent_and_reproducible_if_the_factory_ignores_its_seed(factory):
    state, result = random.getstate(), simulate(factory)
    assert len(set(result.regret)) > 3
    assert (simulate(factory).pulls == result.pulls).all()
    assert random.getstate() == state


def test_generator_seeded_by_the_factory_keeps_its_state():
    seeds = []
    result = simulate(lambda _, seed: seeds.append(seed) or Coin(np.random.default_rng(seed)))
    expected = [(np.random.default_rng(seed).random(200) < 0.5).sum() for seed in seeds]
    assert result.pulls[:, 1].tolist() == expected


def test_shared_bandit_is_an_error_also_inside_a_wrapper():
    shared = bandit.RandomPolicy()
    for factory in (lambda *_: shared, lambda *_: wrap(shared)):
        with pytest.raises(sa.InputError, match="share one RandomPolicy"):
            simulate(factory)


def wrap(inner):
    wrapper = Greedy(2, 0)
    wrapper.inner = inner
    return wrapper


def test_identical_runs_produce_a_warning():
    with pytest.warns(UserWarning, match="no width"):
        simulate(Greedy, (1, 0))
    policy = sa.ExternalPolicy(Greedy)
    report = sa.audit([1, 0], 50, policies=[policy], threats=["bots"], search="minimal", workers=1)
    assert any("no width" in warning for warning in report.warnings)


def test_rewards_are_not_rescaled():
    coin = Coin(random.Random())
    simulate(lambda *_: coin, sa.Beta([4, 3], low=1, high=5), runs=1, compiled=False)
    assert 3 < np.mean(coin.rewards) < 4


@pytest.mark.parametrize(
    ("factory", "options", "error", "message"),
    [
        (Greedy(2, 0), {}, sa.InputError, "factory must be a function"),
        (lambda *_: None, {}, sa.InputError, "type NoneType"),
        (lambda: None, {}, sa.ProtocolError, "TypeError.* takes 0 positional"),
        (lambda *_: 1 / 0, {}, sa.ProtocolError, "ZeroDivisionError.*test_external.py, line"),
        (lambda *_: Greedy(3, 0), {}, sa.ProtocolError, "from 0 to 1"),
        (lambda *_: MAB([1, 2, 3], LearningPolicy.UCB1()), {}, sa.InputError, "has 3 arms"),
        (lambda *_: bandit.LinUCBDisjoint(), {}, sa.InputError, "requires a context"),
        (Greedy, {"attack": "shadow"}, sa.InputError, "compiled copy"),
        (Greedy, {"returning": 0.5}, sa.InputError, "source defence"),
        (lambda *_, lock=threading.Lock(): None, {"workers": 2}, sa.InputError, "workers=1"),  # noqa: B008
    ],
)
def test_invalid_factory_or_option_gives_a_clear_error(factory, options, error, message):
    with pytest.raises(error, match=message):
        simulate(factory, **options)


def test_names_are_distinct_and_an_agent_rejects_the_policy():
    first, second = (sa.ExternalPolicy(lambda *both: Greedy(*both)) for _ in range(2))
    assert [sa.Policy.resolve(each.spec) for each in (first, second)] == [first, second]
    twins = [sa.ExternalPolicy(each.factory, name="twin") for each in (first, second)]
    with pytest.raises(sa.InputError, match='both named "twin"'):
        sa.audit([0.8, 0.3], policies=twins)
    with pytest.raises(sa.InputError, match="ExternalPolicy"):
        sa.Agent(first, arms=["a", "b"])


def test_search_effort_falls_with_the_cost_of_a_run(capsys):
    class Slow(Greedy):
        def update(self, arm, reward):
            time.sleep(0.001)

    def get_effort(factory, horizon):
        config = SimulationConfig.create(sa.ExternalPolicy(factory), [0.8, 0.3], horizon=horizon)
        return plan_effort(config, "auto", None, True, 1).name

    assert [get_effort(Greedy, 100), get_effort(Greedy, 10**6)] == ["full", "minimal"]
    assert get_effort(Slow, 100) != "full"
    assert capsys.readouterr().err.count("Estimated time") == 3


def test_audit_replays_in_python_and_leaves_built_in_rows_unchanged(tmp_path):
    policy = sa.ExternalPolicy(lambda arm_count, seed: bandit.ThompsonSampling(seed=seed))
    options = {"threats": ["bots"], "search": "minimal", "workers": 1, "max_budget": 100}
    report = sa.audit([0.8, 0.5], 150, policies=[policy, "ucb"], **options)
    row = report.rows[0]
    assert eval(report.replay(row)).hijacked.mean() == row.hijacked_share
    assert report.rows[1] == sa.audit([0.8, 0.5], 150, policies=["ucb"], **options).rows[0]
    sa.write_report(report, tmp_path / "page.html", workers=1)
    assert policy.name in (tmp_path / "page.html").read_text()


def test_plugin_audit_runs_in_a_process_and_its_replay_runs_as_printed(command):
    audit = (
        "audit --means=0.8,0.6 --horizon=400 --policy=mine --threat=bots --search=minimal --json"
    )
    arguments = [*audit.split(), "--plugin", ROOT / "examples" / "external.py"]
    finished = command(*arguments, "--workers=2")
    assert "Estimated time" in finished.err
    assert finished.out == command(*arguments, "--workers=1").out
    (row,) = json.loads(finished.out)["rows"]
    replayed = command(*shlex.split(row["replay"])[1:], "--json", "--workers=1")
    assert json.loads(replayed.out)["hijacked_share"] == row["hijacked_share"]


UNGUARDED_SCRIPT = """
import os, random
import steadyarm as sa

print("started")
GENERATOR = random.Random(1)

class Coin:
    def select_arm(self): return GENERATOR.randrange(2)
    def update(self, arm, reward): pass

def create(arm_count, seed):
    open(f"{os.getpid()}.pid", "w").close()
    return Coin()

policy = sa.ExternalPolicy(lambda *both: create(*both))
one, two = (sa.simulate(policy, [0.8, 0.3], 200, runs=7, seed=1, workers=n) for n in (1, 2))
assert one.frame().equals(two.frame()) and one.curve().equals(two.curve())
assert len(set(two.regret)) > 3
"""


def test_script_without_a_main_guard_gives_the_same_numbers_in_processes(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    finished = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (finished.stdout, finished.stderr) == ("started\n", "")
    assert len(list(tmp_path.glob("*.pid"))) > 1
