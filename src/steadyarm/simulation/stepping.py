"""The engine of a run whose policy is plain Python, advanced one round per call."""

from steadyarm.core.compiled import Floats, FloatTable, IntTable
from steadyarm.simulation.contextual.feed import ContextSource
from steadyarm.simulation.contextual.runs import ThresholdRuns


class SteppedRuns(ThresholdRuns):
    source: ContextSource
    #: Whether every true reward is 0 or 1.
    is_binary: bool = False
    now: int = 0
    is_round_started: bool = False
    checkpoint_index: int = 0

    def connect(self, source: ContextSource | None, is_binary: bool) -> None:
        self.is_binary = is_binary
        if source is not None:
            self.source = source

    def start_run(self, run: int) -> int:
        """Return the seed of the run's policy. Those of 2³¹ consecutive runs are distinct."""
        self._start_runs(0, 1)
        offset = self.environment.policy_random.below(2**31)
        self._start_runs(run, 1)
        return (offset + run * 1_327_217_885) & (2**31 - 1)

    def read_context(self, destination: Floats) -> None:
        """Start a round, and write its raw features. This requires contextual arms."""
        self.environment.start_round(self.now)
        self.is_round_started, raw = True, self.source.read_round()
        for index in range(len(raw)):
            destination[index] = raw[index]

    def pull_arm(self, arm: int) -> float:
        """Run a round, and return the reward that the policy observes, in the arms' own unit."""
        environment = self.environment
        if not self.is_round_started:
            environment.start_round(self.now)
        self.is_round_started = False
        reward = environment.draw_reward(arm)
        reward = self.dispatcher.observe_reward(self.now, arm, reward, environment.pulls)
        environment.pulls[arm] += 1
        self.now += 1
        if self.is_binary and 0.0 < reward < 1.0:
            # An attacker may pay for part of a click, which a policy for clicks cannot accept.
            return 1.0 if environment.policy_random.uniform() < reward else 0.0
        return reward

    def end_stride(
        self, pulls: IntTable, accounts: FloatTable, regrets: FloatTable, pull_curves: IntTable
    ) -> int:
        """Record the rounds so far. Return the end of the next stride, or 0 if the run is over."""
        if self.now == self.checkpoints[self.checkpoint_index]:
            self._record_curves(self.checkpoint_index, regrets, pull_curves)
            self.checkpoint_index += 1
        self._end_runs(self._can_stop(self.now), pulls, accounts)
        if self.active == 0:
            return 0
        return min(self.now + self.stride, int(self.checkpoints[self.checkpoint_index]))
