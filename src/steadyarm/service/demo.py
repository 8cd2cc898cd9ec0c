"""`steadyarm serve --demo`: made-up traffic, run through real experiments in a temporary file."""

import random
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from steadyarm.live.stored import Store
from steadyarm.service.auth import Tokens
from steadyarm.service.server import serve

_DURATION_SECONDS = 7 * 86_400
_WINDOW_SECONDS = 3600
_FARM_SIZE, _FARM_SHARE = 12, 0.2
# The default actions would leave the directory behind. A running server handles SIGTERM itself,
# and can lose an exception that another signal's handler raises. Windows has no SIGHUP.
_SIGNAL_HANDLERS: dict[str, Callable[..., object]] = {
    "SIGTERM": signal.default_int_handler,
    "SIGHUP": lambda *_: signal.raise_signal(signal.SIGTERM),
}


class _Scenario(NamedTuple):
    """An experiment and its traffic.

    Attributes:
        rates: each arm's click rate among honest visitors.
        late_rates: the rates that differ in the second half of the visits.
        farm_target: the only arm that the farm clicks. It is active in the second half.
    """

    name: str
    rates: dict[str, float]
    visit_count: int
    floor: float = 0.1
    sticky: bool = False
    late_rates: dict[str, float] | None = None
    farm_target: str | None = None


_SCENARIOS = (
    _Scenario(
        "ad-slot",
        {"Running shoes": 0.1, "Rain jacket": 0.08, "Miracle diet": 0.03},
        visit_count=6000,
        farm_target="Miracle diet",
    ),
    _Scenario("checkout-button", {"Buy now": 0.1, "Add to basket": 0.11}, 3000, sticky=True),
    _Scenario(
        "headline",
        {"Ten tips for spring": 0.05, "What nobody tells you": 0.14, "Our new range": 0.06},
        visit_count=6000,
    ),
    _Scenario(
        "signup-form",
        {"One step": 0.25, "Two steps": 0.14},
        visit_count=4000,
        floor=0.25,
        late_rates={"One step": 0.04},
    ),
)


def serve_demo(host: str, port: int, tokens: Tokens) -> None:
    """Like `serve`, with a database that is deleted on exit. Call it on the main thread."""
    with ExitStack() as stack:
        for number in signal.Signals:
            if handler := _SIGNAL_HANDLERS.get(number.name):
                stack.callback(signal.signal, number, signal.signal(number, handler))
        path = Path(stack.enter_context(TemporaryDirectory(prefix="steadyarm-demo-")), "demo.db")
        message = "Simulating a week of traffic. The first run on a machine also compiles."
        print(message, file=sys.stderr, flush=True)
        fill_demo_database(path)
        serve(str(path), host, port, tokens)


def fill_demo_database(path: Path, seed: int = 0) -> None:
    """Run each scenario over the week that ends now."""
    now = end = time.time()
    with Store(path, clock=lambda: now) as store:
        for scenario in _SCENARIOS:
            now = end - _DURATION_SECONDS
            experiment = store.create(
                scenario.name,
                arms=scenario.rates,
                floor=scenario.floor,
                seed=seed,
                sticky=scenario.sticky,
                window=_WINDOW_SECONDS,
            )
            generator = random.Random(seed)
            with experiment.batch():
                for source, rates in _generate_visits(scenario, generator):
                    now += _DURATION_SECONDS / scenario.visit_count
                    decision = experiment.choose(source)
                    if generator.random() < rates.get(decision.arm, 0.0):
                        experiment.record(decision.id, 1.0)


def _generate_visits(
    scenario: _Scenario, generator: random.Random
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield each visit's source, and its click rate by arm."""
    for visit in range(scenario.visit_count):
        is_late = 2 * visit >= scenario.visit_count
        if is_late and scenario.farm_target and generator.random() < _FARM_SHARE:
            yield f"bot-{generator.randrange(_FARM_SIZE)}", {scenario.farm_target: 1.0}
        else:
            changes = scenario.late_rates if is_late and scenario.late_rates else {}
            yield f"visitor-{generator.randrange(scenario.visit_count)}", scenario.rates | changes
