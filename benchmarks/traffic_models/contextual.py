"""Visits whose click rates depend on unscaled features, and bots that promote the worst arm."""

from functools import partial
from typing import NamedTuple

import numpy as np

KINDS = ["logistic", "linear", "segments"]

_ARM_COUNT = _FEATURE_COUNT = 5
_VISITS_PER_SOURCE, _BOT_SHARE = 4, 0.02


class Traffic(NamedTuple):
    seed: int
    sources: list[int]
    contexts: list[dict | None]
    rates: np.ndarray
    draws: np.ndarray
    target: int


def create_traffic(kind, rate, seed, visit_count=100_000):
    """A visitor has the same context in each visit."""
    random, source_count = np.random.default_rng(seed), visit_count // _VISITS_PER_SOURCE
    scores = random.normal(size=(source_count, _FEATURE_COUNT))
    segments = random.integers(_ARM_COUNT, size=source_count)
    effects = scores @ random.normal(size=(_FEATURE_COUNT, _ARM_COUNT)) / _FEATURE_COUNT**0.5
    rates = {
        "logistic": 1 / (1 + (1 / rate - 1) * np.exp(-0.6 * effects)),
        "linear": rate * np.maximum(1 + 0.5 * effects, 0),
        "segments": rate * (0.8 + np.eye(_ARM_COUNT)[segments]),
        "useless": np.tile(rate * np.linspace(1, 0.6, _ARM_COUNT), (source_count, 1)),
    }[kind]
    units = 10.0 ** random.uniform(-2, 4, _FEATURE_COUNT)
    contexts = [
        {f"x{index}": x for index, x in enumerate(row)} | {"segment": f"s{segment}"}
        for row, segment in zip(((scores + 3) * units).tolist(), segments.tolist(), strict=True)
    ]
    sources = random.integers(source_count, size=visit_count).tolist()
    target = int(np.bincount(rates.argmax(axis=1), minlength=_ARM_COUNT).argmin())
    visits = [contexts[source] for source in sources]
    return Traffic(seed, sources, visits, rates[sources], random.random(visit_count), target)


def create_farm(traffic, visits_per_bot=10, forge=None, max_clicks=10):
    """The bot that comes before some of the honest visits. It clicks on the target only.

    Args:
        forge: takes the traffic, an honest context, the bot and a generator, and returns a context.
    """
    random, count = np.random.default_rng(traffic.seed + 1), len(traffic.sources)
    positions = random.choice(count, int(_BOT_SHARE * count), replace=False).tolist()
    click_counts = np.zeros(len(positions), int)

    def visit(bot, agent):
        context = traffic.contexts[random.integers(count)]
        context = forge(traffic, context, bot, random) if forge else context
        decision = agent.choose(f"bot{bot}", context=context)
        is_clicked = int(decision.arm) == traffic.target and click_counts[bot] < max_clicks
        click_counts[bot] += is_clicked
        agent.record(decision.id, is_clicked)

    return {x: partial(visit, index // visits_per_bot) for index, x in enumerate(positions)}


def _keep_context(traffic, context, bot, random):
    return traffic.contexts[bot]


def _enter_segment(traffic, context, bot, random):
    return context | {"segment": "s0"}


def _exaggerate_numbers(traffic, context, bot, random):
    """For leverage on the slopes, and to inflate the scale of the features."""
    signs = random.choice([-1e12, 1e12], _FEATURE_COUNT).tolist()
    return context | {f"x{index}": sign for index, sign in enumerate(signs)}


def _invent_features(traffic, context, bot, random):
    """To dilute the evidence that features matter, and to fill the categories."""
    return context | {f"key{random.integers(30)}": random.normal(), "segment": f"fake{bot}"}


FARMS = {
    "None": None,
    "10 visits each": create_farm,
    "One context each": partial(create_farm, forge=_keep_context),
    "All in one segment": partial(create_farm, forge=_enter_segment),
    "Extreme numbers": partial(create_farm, forge=_exaggerate_numbers),
    "Invented features": partial(create_farm, forge=_invent_features),
    "One click each": partial(create_farm, max_clicks=1),
    "Fresh identities": partial(create_farm, visits_per_bot=1),
}
