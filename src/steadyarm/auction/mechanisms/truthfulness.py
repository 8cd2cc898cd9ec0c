"""What each feature of an auction leaves of its mechanism's guarantee."""

from steadyarm.auction.mechanisms.base import Mechanism, Setting, Truthfulness


def assess_truthfulness(mechanism: Mechanism, setting: Setting) -> Truthfulness:
    """The weakest level that any feature allows, with every reason for that level."""
    base = mechanism.get_base_truthfulness()
    has_siblings = len(set(setting.owners)) < setting.advertiser_count
    has_reserve, learns = setting.reserve_price > 0, mechanism.uses_estimates
    is_visible = mechanism.uses_experts and setting.visible_context
    if is_visible and setting.pre_ordered and mechanism.exploration_separated:
        reason = "The experts are pre-ordered, and a click costs its context's minimum winning bid."
        base = Truthfulness("exact", reason) if base.level != "none" else base
    failures = {
        base.reason: base.level == "none",
        "Bidders see the context and the experts are not known to be pre-ordered, so a lower bid "
        "may win a context that a higher one loses.": is_visible and not setting.pre_ordered,
        "An owner that sees the context can choose among its advertisers by withdrawing some.": (
            is_visible and has_siblings
        ),
        "With a reserve price and experts or several slots, an owner can gain by lowering the bid "
        "of an advertiser whose margin is small.": has_siblings
        and has_reserve
        and (mechanism.uses_experts or len(setting.position_effects) > 1),
        "A bidder with a spending cap gains by bidding low, which saves its budget for cheap "
        "rounds.": setting.has_spending_caps,
    }
    errors = {
        base.reason: base.level == "approximate",
        "An owner that knows its advertisers' click rates can gain up to the estimates' error by "
        "choosing among them.": learns and has_siblings,
        "A bid below the reserve price also skips exploration, so bids decide which exploration "
        "rounds an owner gets and when its estimates change.": learns and has_reserve,
        "Clicks in every round decide the weights of sources, so bids can affect the estimates "
        "through them.": learns and setting.weights_sources,
    }
    if reasons := [reason for reason, applies in failures.items() if applies]:
        return Truthfulness("none", " ".join(reasons))
    if reasons := [reason for reason, applies in errors.items() if applies]:
        return Truthfulness("approximate", " ".join(reasons))
    return base
