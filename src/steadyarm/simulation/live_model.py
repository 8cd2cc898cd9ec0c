"""A simulated policy behind the live agent's own engine, with a source for every visit."""

import math

from steadyarm.core.compiled import Compiled
from steadyarm.core.random import Stream
from steadyarm.live.engine import Engine
from steadyarm.live.joiner import RELEASES
from steadyarm.live.settings import Settings, SourceCap
from steadyarm.policies import Game, Policy, Receipt
from steadyarm.simulation.contextual.feed import ContextSource
from steadyarm.simulation.ledger import Ledger

#: The default share of honest visits that come from returning visitors.
RETURNING_SHARE = 0.6
#: The memory of one decision and one source.
BYTES_PER_VISIT = 130

# There is a returning visitor for this many rounds. Visitor i comes in proportion to 1/√i.
_ROUNDS_PER_VISITOR = 25
# The keys of bots start at 1, and these two ranges follow.
_FIRST_RETURNING_KEY, _FIRST_FRESH_KEY = 2**40, 2**41


def get_retained_count(horizon: int, lag: int) -> int:
    """The maximum number of decisions that the engine holds."""
    return min(horizon, max(Settings.history, lag + 2)) + 1


class LiveModel(Compiled):
    """It has the methods of a policy that the loop calls. Time is the round number.

    A round's source is known only after the attack, so its decision is added on the next call.
    """

    uses_context = False

    engine: Engine
    source: ContextSource
    ledger: Ledger
    random: Stream
    identities: int
    returning_share: float
    visitor_count: int
    chance: float = math.nan
    #: The number of the latest decision.
    note: int = -1
    bot_count: int = 0

    def __init__(
        self,
        policy: Policy,
        game: Game,
        ledger: Ledger,
        random: Stream,
        *,
        source_cap: SourceCap,
        identities: int | None,
        returning_share: float,
        lag: int,
        source: ContextSource | None,
    ) -> None:
        """`lag` is the maximum number of rounds until a reward is delivered."""
        settings = Settings(window=lag + 1, learning="at-once", source_cap=source_cap)
        capacity = get_retained_count(game.rounds, lag)
        self.engine = Engine(policy, game, settings, 0, capacity)
        self.engine.decisions.add_column("rewards")
        if source and self.engine.contexts.is_enabled:
            self.uses_context, self.source = True, source
            self.engine.contexts.scaler.is_numeric[:] = source.contexts.is_numeric
            self.engine.decisions.widen_table("contexts", game.features - 1)
        self.engine.sources.resize(capacity)
        self.ledger, self.random, self.engine.random = ledger, random, random
        self.identities = min(identities or game.rounds, game.rounds)
        self.returning_share = returning_share
        self.visitor_count = game.rounds // _ROUNDS_PER_VISITOR + 1

    def choose(self, random: Stream) -> int:
        joiner = self.engine.joiner
        if self.note < 0:
            joiner.aggregator.defence.table.clear_index()
        self._add_decision()
        if self.uses_context:
            self.engine.set_context(self.source.read_round())
        self.note += 1
        joiner.prepare(float(self.note), False, RELEASES)
        joiner.free_slot(float(self.note))
        return self.engine.choose_arm()

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        self._add_decision()
        self.engine.joiner.record(float(self.note), receipt.note, reward, 0)

    def committed_arm(self) -> int:
        return -1

    def _add_decision(self) -> None:
        if self.engine.get_count() > self.note:
            return
        key, point = _FIRST_FRESH_KEY + self.note, self.random.uniform()
        if self.ledger.is_bot_ledger() and self.ledger.spent > self.bot_count:
            key = 1 + self.bot_count % self.identities
            self.bot_count += 1
        elif point < self.returning_share:
            rank = point / self.returning_share
            key = _FIRST_RETURNING_KEY + int(self.visitor_count * rank * rank)
        self.engine.joiner.add_decision(float(self.note), self.engine.choice, key, 0)
