"""Users' classes fail with an exception. This also pins the Numba internals of those checks."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import steadyarm as sa
from steadyarm.jit.layout import get_layout, needs_checks

MEANS = [0.9, 0.8]


class OffByOne(sa.Policy):
    totals: sa.Floats

    def start(self, game):
        self.totals = np.zeros(game.arms)

    def choose(self, random):
        return random.below(self.arm_count)

    def learn(self, arm, reward, receipt):
        self.totals[arm + 1] += reward


def read_past_end(values):
    return values[len(values)]


class HelperOverrun(OffByOne):
    def learn(self, arm, reward, receipt):
        self.totals[arm] = read_past_end(self.totals)


class ComponentOverrun(OffByOne):
    streams: list[sa.Stream]

    def start(self, game):
        self.streams = [sa.Stream()]

    def learn(self, arm, reward, receipt):
        self.streams[arm].uniform()


class InvalidArmToBase(sa.policies.Ucb1):
    def learn(self, arm, reward, receipt):
        super().learn(arm + 10**9, reward, receipt)


class OverrunAttack(sa.BotAttack):
    def pay(self, now, rewards, random):
        rewards[-3] = 1.0


class OverrunArms(sa.Arms):
    def draw(self, arm, random):
        return self.means[arm + 1]


@pytest.mark.parametrize(
    ("arguments", "method"),
    [
        ({"policy": OffByOne}, "OffByOne.learn"),
        ({"policy": HelperOverrun}, "read_past_end"),
        ({"policy": ComponentOverrun}, "ComponentOverrun.learn"),
        ({"policy": InvalidArmToBase}, "SampleMean.add_rewards"),
        ({"attack": OverrunAttack}, "OverrunAttack.pay"),
        ({"arms": OverrunArms(MEANS)}, "OverrunArms.draw"),
    ],
)
def test_out_of_bounds_index_raises_with_method_name(arguments, method):
    with pytest.raises(IndexError, match=f"^{method}: index is out of bounds"):
        sa.simulate(**{"policy": "uniform", "arms": MEANS, "seed": 1} | arguments)


def test_agent_checks_bounds():
    agent = sa.Agent(OffByOne(), ["only"])
    with pytest.raises(IndexError, match=r"OffByOne\.learn"):
        agent.record(agent.choose().id, 1.0)


def test_checks_are_off_for_built_in_classes_and_on_request():
    class Unchecked(OffByOne):
        runtime_checks = False

    policies = (OffByOne(), Unchecked(), sa.policies.Steady())
    layouts = [get_layout(policy.started(sa.Game(2))) for policy in policies]
    assert list(map(needs_checks, layouts)) == [True, False, False]


PLUGIN = """
import numpy as np
import steadyarm as sa

class Faulty(sa.Policy):
    totals: sa.Floats

    def start(self, game):
        self.totals = np.zeros(game.arms)

    def choose(self, random):
        return 1

    def learn(self, arm, reward, receipt):
        {body}
"""
ENDLESS_LOOP = 'print("looping")\n        while reward >= 0: self.totals[arm] += 1'


def start_python(*arguments, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-u", *arguments], env=os.environ | environment, **pipes
    )


def test_command_reports_index_error_without_traceback(tmp_path, command):
    (plugin := tmp_path / "faulty.py").write_text(PLUGIN.format(body="self.totals[arm + 1] = 1"))
    status, _, error = command("simulate", "faulty", "--means=0.9,0.8", "--plugin", plugin)
    assert status == 2
    assert error.startswith("Faulty.learn: index is out of bounds")


@pytest.mark.parametrize(
    "program",
    [
        "-m steadyarm simulate faulty --means=0.9,0.8 --horizon=10 --plugin {plugin}",
        "-m steadyarm audit --policy=faulty --means=0.9,0.8 --plugin {plugin}",
        "{plugin} sa.simulate('faulty',[0.9,0.8])",
        "{plugin} (agent:=sa.Agent('faulty',['a','b'])).record(agent.choose().id,1)",
    ],
    ids=["main thread", "worker threads", "library", "agent"],
)
def test_ctrl_c_ends_endless_loop(tmp_path, program):
    main = "if __name__ == '__main__': import sys; eval(sys.argv[1])"
    (plugin := tmp_path / "faulty.py").write_text(PLUGIN.format(body=ENDLESS_LOOP) + main)
    with start_python(*(word.format(plugin=plugin) for word in program.split())) as process:
        try:
            assert process.stdout.readline().startswith("looping")
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) in (130, -signal.SIGINT)
        finally:
            process.kill()


@pytest.mark.parametrize(("option", "status"), [("--json", 2), ("--uncompiled", 0)])
def test_disabled_jit_gives_clear_error_and_allows_plain_python(option, status):
    arguments = ["simulate", "steady", "--means=0.9,0.8", "--horizon=50", "--runs=2", option]
    process = start_python("-m", "steadyarm", *arguments, NUMBA_DISABLE_JIT="1")
    _, error = process.communicate()
    assert process.returncode == status
    assert error.startswith("NUMBA_DISABLE_JIT is set") == bool(status)
