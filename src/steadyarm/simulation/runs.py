"""Many runs in one compiled call: resetting, checkpoints, progress and stopping."""

from enum import IntEnum

from steadyarm.core.compiled import FloatTable, Ints, IntTable, Virtual, overwrite
from steadyarm.core.errors import ProtocolError
from steadyarm.core.interrupts import ROUNDS_DONE, STOP
from steadyarm.core.lanes import (
    Lanewise,
    Vectorizable,
    any_lane,
    in_lane,
    lane_bits,
    lane_entry,
    lowest_bit,
    where,
    with_lane,
)
from steadyarm.simulation.attack_dispatcher import AttackDispatcher
from steadyarm.simulation.environment import Environment
from steadyarm.simulation.loop import Rounds


class StopCondition(IntEnum):
    """When a run stops. If that is before the horizon, only `hijacked` is valid."""

    HORIZON = 0
    #: Once it is certain to be hijacked, or certain not to be.
    VERDICT = 1
    #: Also once a hijack looks hopeless: the attacker is done and the policy is back on the best
    #: arm. This can miss a hijack but never reports a false one, so it suits a first screening.
    HOPELESS = 2


class Runs(Vectorizable):
    """The state with which one worker executes a simulation's runs, one per lane."""

    rounds: Virtual[Rounds]
    environment: Environment
    dispatcher: AttackDispatcher
    arm_count: int
    checkpoints: Ints
    seed: int
    target: int
    stop_condition: int
    best: int
    # The rounds between checks of the stop flag and the stop condition.
    stride: int
    # 1 in the lanes whose run has not ended. The other lanes keep computing, and are ignored.
    active: Lanewise[int] = 0
    # The start of the current interval without attack, and the best arm's pulls before it.
    idle_since: Lanewise[int] = 0
    best_pulls_before: Lanewise[int] = 0

    def __init__(
        self,
        rounds: Rounds | None,
        environment: Environment,
        dispatcher: AttackDispatcher,
        checkpoints: Ints,
        *,
        seed: int,
        target: int,
        stop_condition: StopCondition,
    ) -> None:
        if rounds is not None:
            self.rounds = rounds
        self.environment, self.dispatcher = environment, dispatcher
        gaps, self.checkpoints = environment.gaps, checkpoints
        self.arm_count = len(gaps)
        self.seed, self.target, self.stop_condition = seed, target, int(stop_condition)
        self.best = int(gaps.argmin())
        self.stride = min(max(2**18 // len(gaps), 1), 1024)

    def run_many(
        self,
        first: int,
        last: int,
        memory: Ints,
        initial_state: Ints,
        control: Ints,
        pulls: IntTable,
        accounts: FloatTable,
        regret_curves: FloatTable,
        pull_curves: IntTable,
    ) -> None:
        """Execute runs `first` up to `last`, each from `initial_state`, into the tables.

        `pull_curves` is summed over the runs. `memory` holds this object and its components.
        """
        for run in range(first, last, self.lane_count):
            overwrite(memory, initial_state)
            count = min(self.lane_count, last - run)
            self._start_runs(run, count)
            now, committed, index = 0, -1, 0
            while any_lane(self.active == 1):
                if control[STOP]:
                    return
                stop = self.checkpoints[index]
                if committed >= 0:
                    self.environment.pulls[committed] += stop - now
                else:
                    stop = min(now + self.stride, stop)
                    committed = self.rounds.advance(now, stop)
                    if committed >= self.arm_count:
                        raise ProtocolError("committed_arm() must return -1 or a valid arm index.")
                control[ROUNDS_DONE] += (stop - now) * count
                now = stop
                if now == self.checkpoints[index]:
                    self._record_curves(index, regret_curves, pull_curves)
                    index += 1
                self._end_runs(self._can_stop(now), pulls, accounts)

    def _start_runs(self, first: int, count: int) -> None:
        self.environment.start_runs(self.seed, first)
        for lane in range(count):
            self.dispatcher.start_run(lane, self.seed, first + lane)
            self.active = with_lane(self.active, lane, 1)

    def _record_curves(self, index: int, regret_curves: FloatTable, pull_curves: IntTable) -> None:
        for lane in range(self.lane_count):
            if in_lane(self.active, lane):
                for arm in range(self.arm_count):
                    pull_curves[index, arm] += lane_entry(self.environment.pulls, arm, lane)
                regret = self.environment.get_regret(lane)
                regret_curves[in_lane(self.environment.run, lane), index] = regret

    def _can_stop(self, now: int) -> bool:
        pulls, horizon = self.environment.pulls, int(self.checkpoints[-1])
        if self.stop_condition == StopCondition.HORIZON.value:
            return now == horizon
        target_pulls: int = pulls[self.target]
        best_pulls: int = pulls[self.best]
        is_decided = (2 * target_pulls > horizon) | (2 * (now - target_pulls) >= horizon)
        if self.stop_condition == StopCondition.VERDICT.value:
            return is_decided
        is_idle, elapsed = self.dispatcher.is_done(now), now - self.idle_since
        is_due = is_idle & (elapsed >= horizon // 32 + 1000)
        hopeless = is_due & (best_pulls - self.best_pulls_before > 0.6 * elapsed)
        restarts = where(is_idle, is_due, True)
        self.idle_since = where(restarts, now, self.idle_since)
        self.best_pulls_before = where(restarts, best_pulls, self.best_pulls_before)
        return is_decided | hopeless

    def _end_runs(self, mask: bool, pulls: IntTable, accounts: FloatTable) -> None:
        while any_lane(mask & (self.active == 1)):
            lane = lowest_bit(lane_bits(mask & (self.active == 1)))
            self.active = with_lane(self.active, lane, 0)
            run, ledger = in_lane(self.environment.run, lane), self.dispatcher.end_run(lane)
            for arm in range(self.arm_count):
                pulls[run, arm] = lane_entry(self.environment.pulls, arm, lane)
            accounts[run, 0] = ledger.spent
            accounts[run, 1] = ledger.rounds_changed
            accounts[run, 2] = ledger.rewards_raised
            accounts[run, 3] = ledger.rewards_lowered
