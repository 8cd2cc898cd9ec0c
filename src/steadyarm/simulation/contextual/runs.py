from steadyarm.simulation.runs import Runs, StopCondition


class ThresholdRuns(Runs):
    """Scalar runs that are hijacked if the target gets more than `hijack_share` of the rounds."""

    hijack_share: float = 0.5
    target_pulls_before: int = 0

    def _can_stop(self, now: int) -> bool:
        horizon, pulls = int(self.checkpoints[-1]), int(self.environment.pulls[self.target])
        if now == horizon or self.stop_condition == StopCondition.HORIZON.value:
            return now == horizon
        if not pulls <= self.hijack_share * horizon < pulls + horizon - now:
            return True
        if self.stop_condition == StopCondition.VERDICT.value:
            return False
        elapsed, recent_pulls = now - self.idle_since, pulls - self.target_pulls_before
        is_idle = self.dispatcher.is_done(now)
        if is_idle and elapsed < horizon // 32 + 1000:
            return False
        self.idle_since, self.target_pulls_before = now, pulls
        # The other arms have 60% of the rounds that an optimal policy gives them.
        return is_idle and elapsed - recent_pulls > 1.2 * (1.0 - self.hijack_share) * elapsed
