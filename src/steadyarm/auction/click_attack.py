"""An attack on bandits, applied to the clicks of an auction."""

from steadyarm.core.compiled import Compiled, Floats
from steadyarm.simulation.adversaries import Adversary
from steadyarm.simulation.attack_dispatcher import AttackDispatcher
from steadyarm.simulation.ledger import Ledger


class ClickAttack(Compiled):
    dispatcher: AttackDispatcher
    ledger: Ledger
    #: Whether a bot replaces the real visitor in each round that the attacker pays for.
    has_bots: bool
    #: Whether that happened in the last call of `observe_clicks`.
    has_replaced_visitor: bool = False

    def __init__(self, adversary: Adversary, has_bots: bool) -> None:
        self.dispatcher, self.ledger = AttackDispatcher(adversary), adversary.ledger
        self.has_bots = has_bots

    def is_due(self, now: int) -> bool:
        return now >= self.dispatcher.get_next_round()

    def observe_clicks(self, now: int, winner: int, real: float, impressions: Floats) -> float:
        """The clicks that the mechanism observes, in a round for which `is_due` holds."""
        rounds_changed = self.ledger.rounds_changed
        observed = self.dispatcher.observe_reward(now, winner, real, impressions)  # type: ignore[arg-type]
        self.has_replaced_visitor = self.has_bots and self.ledger.rounds_changed > rounds_changed
        return observed
