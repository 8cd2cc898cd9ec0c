"""Validation of the arguments of a live auction."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from steadyarm.auction.advertisers import check_amount
from steadyarm.auction.experts import ExtendedExperts, resolve_experts
from steadyarm.auction.live.registry import AdvertiserRegistry
from steadyarm.auction.mechanisms import Mechanism, Setting
from steadyarm.auction.ordering import is_provably_pre_ordered
from steadyarm.auction.settlement import check_click_table
from steadyarm.auction.terms import Amount, check_position_effects
from steadyarm.core.checks import MAX_HORIZON, check_count, check_flag
from steadyarm.core.errors import InputError
from steadyarm.live.settings import Settings


@dataclass(frozen=True)
class LiveSettings:
    """See `Auction` for what each of these means. `sources` holds those of the source defence."""

    window: float
    max_pending: int
    price_decimals: int | None
    seed: int
    sources: Settings


def bind_experts(given: object, registry: AdvertiserRegistry) -> ExtendedExperts | None:
    if given is None:
        return None
    if isinstance(given, ExtendedExperts):  # They come from a saved auction.
        return given.bind(registry)
    return ExtendedExperts(resolve_experts(given), []).bind(registry)


def create_setting(
    registry: AdvertiserRegistry,
    experts: ExtendedExperts | None,
    horizon: int,
    visible_context: bool,
    click_table: ArrayLike | None,
    reserve_price: Amount,
    position_effects: ArrayLike,
) -> Setting:
    shape = (len(registry if experts is None else experts), len(registry))
    table = None if click_table is None else check_click_table(click_table)
    if table is not None and table.shape != shape:
        raise InputError(f"click_table must be (experts, advertisers), here {shape}.")
    visible = check_flag("visible_context", visible_context)
    ordered = visible and experts is not None and is_provably_pre_ordered(experts, registry.names)
    return Setting(
        owners=registry.owners,
        expert_count=shape[0],
        horizon=check_count("horizon", horizon, at_least=1, at_most=MAX_HORIZON),
        visible_context=visible,
        pre_ordered=ordered,
        click_table=table,
        reserve_price=check_amount("reserve_price", reserve_price),
        position_effects=check_position_effects(position_effects),
    )


def resolve_mechanism(given: object, has_experts: bool, pre_ordered: bool) -> Mechanism:
    default = "calibrated-contextual" if has_experts else "calibrated"
    default = "contextual" if pre_ordered else default
    mechanism = Mechanism.resolve(default if given is None else given)
    if mechanism.uses_experts != has_experts:
        rule = "needs experts" if mechanism.uses_experts else "does not use experts"
        raise InputError(
            f'{mechanism.name} {rule}. Change experts, or use the mechanism "{default}".'
        )
    return mechanism
