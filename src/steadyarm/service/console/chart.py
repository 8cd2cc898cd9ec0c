"""The geometry and colours of the chart of traffic over time."""

from typing import NamedTuple

from steadyarm.live.results import ArmSummary
from steadyarm.live.stored.traffic import Slice

# Okabe and Ito's colours, which people with colour blindness can distinguish.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
OTHER_ARMS_COLOUR = "#999999"


class Segment(NamedTuple):
    """One arm's segment of a stacked bar, in fractions of the bar's height."""

    name: str
    colour: str
    top: float
    share: float


class Chart(NamedTuple):
    """`colours` has those of the busiest arms, by index, and `bars` the segments by start time."""

    colours: dict[int, str]
    bars: list[tuple[float, list[Segment]]]


def create_chart(arms: list[ArmSummary], slices: list[Slice]) -> Chart:
    busiest = sorted(range(len(arms)), key=lambda arm: -arms[arm].decisions)[: len(_COLOURS)]
    colours = dict(zip(sorted(busiest), _COLOURS, strict=False))
    return Chart(colours, [(each.time, _compute_segments(each, arms, colours)) for each in slices])


def _compute_segments(
    traffic_slice: Slice, arms: list[ArmSummary], colours: dict[int, str]
) -> list[Segment]:
    total, offset, segments = sum(traffic_slice.decisions.values()), 0, []
    for arm, colour in colours.items():
        if decisions := traffic_slice.decisions.get(arm, 0):
            segments.append(Segment(arms[arm].name, colour, offset / total, decisions / total))
            offset += decisions
    if offset < total:
        segments.append(
            Segment("Other arms", OTHER_ARMS_COLOUR, offset / total, 1 - offset / total)
        )
    return segments
