"""Owners, reserve prices and slots: prices, and the truth of `truthfulness`."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steadyarm as sa
from steadyarm.auction import Auction, Market, Mechanism, simulate
from steadyarm.auction.auctioneer import Auctioneer
from steadyarm.auction.mechanisms import Setting, assess_truthfulness

NAMES = ["x1", "x2", "y", "z"]
OWNERS = {"x1": "x", "x2": "x"}
CONSTANT_EXPERTS = [[0], [1], [2], [3]]
# Pre-ordered, over three contexts: only x1 and y are ever shown.
ORDERED_EXPERTS = [[0, 0, 0], [0, 0, 2], [0, 2, 2], [2, 2, 2]]


def create_known_auction(**terms):
    """All click rates are equal and known."""
    table = np.eye(4) / 10
    return Auction(
        NAMES, CONSTANT_EXPERTS, mechanism="perfect-information", click_table=table, **terms
    )


def test_an_owner_pays_the_bid_of_the_best_other_owner():
    assert create_known_auction(owners=OWNERS).allocate([3, 2, 1, 0], 0)[1:3] == ("x1", 1)
    assert create_known_auction().allocate([3, 2, 1, 0], 0)[1:3] == ("x1", 2)
    auction, outcomes = Auction(NAMES, owners=OWNERS, seed=1), set()
    for _ in range(500):
        auction.click((decision := auction.allocate([3, 2, 1, 0])).id)
        outcomes.add(None if decision.explored else decision[1:3])
    assert outcomes == {None, ("x1", 1)}


@pytest.mark.parametrize("experts", [None, CONSTANT_EXPERTS])
def test_a_sole_bidder_pays_the_reserve_price_and_lower_bids_are_never_shown(experts):
    auction = Auction(NAMES, experts, reserve_price=0.4, horizon=100, seed=1)
    decisions = [auction.allocate([0.39, 2, 0, 0.1], 0) for _ in range(200)]
    assert {decision[1:3] for decision in decisions[20:]} == {("x2", 0.4)}
    assert {auction.allocate([0.39] * 4, 0) for _ in range(50)} == {(None, None, 0, False, None)}
    assert (auction.rounds, auction.accounts()["x1"]) == (250, (0, 0, 0))


def test_slots_are_priced_by_vcg():
    auction = Auction(NAMES, mechanism="ucb", position_effects=[1, 0.5], seed=1)
    first, second = auction.allocate_slots([4, 3, 2, 1])
    assert (first[1:3], second[1:3]) == (("x1", 0.5 * 3 + 0.5 * 2), ("x2", 2))
    assert [auction.click(each.id).charge for each in (second, first)] == [2, 2.5]
    with pytest.raises(sa.InputError, match="allocate_slots"):
        auction.allocate([4, 3, 2, 1])


def test_estimates_allow_for_position_effects():
    rates = [0.4, 0.3, 0.2]
    arguments = {"position_effects": [1, 0.25], "runs": 2, "seed": 1}
    result = simulate("context-free:epsilon=1", Market([1] * 3, rates), 20_000, **arguments)
    # Each advertiser's impressions weigh 20,000 · 1.25 / 3.
    assert result.estimate_errors[:, -1].max() < 4 * np.sqrt(0.4 / 8333)


class KnownRates:
    """A plain Python auctioneer whose weights are given, and which never explores."""

    def __init__(self, mechanism, setting, rates, advice):
        self.rates, self.advice, self.is_visible = rates, advice, setting.visible_context
        self.auctioneer = Auctioneer(mechanism.started(setting))
        self.uses_experts = mechanism.uses_experts
        weights = self.auctioneer.ranking.weights
        weights[:] = setting.click_table.T if self.uses_experts else rates[0][:, None]

    def compute_utilities(self, bids, values):
        """(contexts, advertisers). It also checks the bounds of every price."""
        auctioneer, utilities = self.auctioneer, np.zeros(self.rates.shape)
        auctioneer.set_bids(np.array(bids))
        for context, rates in enumerate(self.rates):
            auctioneer.fill_slots(False, 0)
            if self.uses_experts and auctioneer.filled_count:
                auctioneer.follow_expert(self.advice[context, auctioneer.choices[0]])
            auctioneer.compute_prices(self.advice[context])
            for slot in range(auctioneer.filled_count):
                winner, price = auctioneer.winners[slot], auctioneer.prices[slot]
                assert auctioneer.book.reserve_price <= price <= bids[winner]
                clicks = auctioneer.book.position_effects[slot] * rates[winner]
                utilities[context, winner] = clicks * (values[winner] - price)
        return utilities if self.is_visible else utilities.mean(axis=0, keepdims=True)


def find_max_gain(kind, has_owners, reserve, seed):
    """The truthfulness that is claimed, and the largest gain of x's joint misreports."""
    random = np.random.default_rng(seed)
    uses_experts, is_visible = kind in ("experts", "visible"), kind == "visible"
    rates = random.uniform(0.05, 1, (3 if uses_experts else 1, 4))
    rows = np.array(ORDERED_EXPERTS) if is_visible else random.integers(4, size=(6, len(rates)))
    values, advice = random.uniform(0, 2, 4), rows.T.copy()
    setting = Setting(
        owners=["x", "x" if has_owners else "x2", "y", "z"],
        expert_count=len(rows),
        horizon=1000,
        visible_context=is_visible,
        pre_ordered=is_visible,
        click_table=Market(values, rates).compute_click_table(advice),
        reserve_price=reserve,
        position_effects=(1.0, 0.6, 0.1) if kind == "slots" else (1.0,),
    )
    mechanism = Mechanism.resolve("perfect-information" if uses_experts else "context-free")
    auction, own = KnownRates(mechanism, setting, rates, advice), slice(0, 1 + has_owners)
    truthful = auction.compute_utilities(values, values)[:, own].sum(axis=1)
    trials = [0.0, reserve, *random.uniform(0, 3, 4 if has_owners else 12)]
    gains = [
        auction.compute_utilities([first, second, *values[2:]], values)[:, own].sum(axis=1)
        - truthful
        for first, second in itertools.product([values[0], *trials], [values[1], *trials])
        if has_owners or second == values[1]
    ]
    return assess_truthfulness(mechanism, setting).level, np.max(gains)


@pytest.mark.parametrize("reserve", [0.0, 0.5])
@pytest.mark.parametrize("has_owners", [False, True])
@pytest.mark.parametrize("kind", ["one-slot", "slots", "experts", "visible"])
def test_no_misreport_gains_where_truthfulness_is_claimed(kind, has_owners, reserve):
    levels, gains = zip(
        *(find_max_gain(kind, has_owners, reserve, seed) for seed in range(25)), strict=True
    )
    is_claimed = not has_owners or kind == "one-slot" or (kind != "visible" and not reserve)
    assert (levels[0] != "none") == is_claimed
    assert max(gains) < 1e-12 or not is_claimed
    assert max(gains) > 1e-3 or is_claimed or kind != "slots"


def test_an_owner_can_gain_under_a_reserve_price_with_experts():
    terms = {"owners": OWNERS, "reserve_price": 0.5, "click_table": np.diag([0.01, 0.1, 0, 0])}
    auction = Auction(NAMES, CONSTANT_EXPERTS, mechanism="perfect-information", **terms)
    assert auction.truthfulness.level == "none"
    # The utilities are 0.1 · (0.6 − 0.5) and 0.01 · (3 − 0.5).
    assert auction.allocate([3, 0.6, 0, 0], 0)[1:3] == ("x2", 0.5)
    assert auction.allocate([3, 0, 0, 0], 0)[1:3] == ("x1", 0.5)


def test_an_owner_pays_the_welfare_that_it_displaces_from_slots():
    random, effects = np.random.default_rng(1), np.array([1.0, 0.6, 0.1])
    setting = Setting(["x", "x", "y", "z", "w"], 5, 1000, position_effects=tuple(effects))
    for _ in range(30):
        rates, bids = random.uniform(0.05, 1, (1, 5)), random.uniform(0, 2, 5)
        auction = KnownRates(Mechanism.resolve("context-free"), setting, rates, np.zeros((1, 0)))
        scores = rates[0] * bids
        surplus = (np.sort(scores)[:-4:-1] - np.sort(scores[2:])[::-1]) @ effects
        assert auction.compute_utilities(bids, bids)[0, :2].sum() == pytest.approx(surplus)


@settings(max_examples=40)
@given(
    st.sampled_from(sorted(Mechanism.get_members())),
    st.sampled_from([0, 0.3]),
    st.sampled_from([None, OWNERS]),
    st.sampled_from([None, {"x1": 1.5}]),
    st.sampled_from([9, 1, None]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_every_price_is_between_the_reserve_and_the_bid(
    mechanism, reserve, owners, caps, decimals, is_varied, seed
):
    random, options = np.random.default_rng(seed), {"position_effects": [1, 0.5][: 1 + is_varied]}
    if Mechanism.resolve(mechanism).uses_experts:
        rows = ORDERED_EXPERTS if is_varied else random.integers(4, size=(4, 3))
        options = {
            "experts": rows,
            "visible_context": is_varied,
            "click_table": random.random((4, 4)),
        }
    options |= {"reserve_price": reserve, "owners": owners, "spending_caps": caps}
    auction = Auction(
        NAMES, mechanism=mechanism, price_decimals=decimals, horizon=500, seed=seed, **options
    )
    for _ in range(100):
        bids = dict(zip(NAMES, random.choice([0, 0.3, 1, random.random()], 4), strict=True))
        decisions = auction.allocate_slots(bids, int(random.integers(3)))
        assert len({decision.winner for decision in decisions}) == len(decisions)
        for decision in decisions:
            assert reserve <= decision.price <= bids[decision.winner]
            if random.random() < 0.4:
                assert 0 <= auction.click(decision.id).charge <= decision.price


@pytest.mark.parametrize(
    ("arguments", "level"),
    [
        ({}, "approximate"),
        ({"mechanism": "context-free"}, "exact"),
        ({"mechanism": "context-free", "position_effects": [1, 0.5]}, "exact"),
        ({"mechanism": "context-free", "owners": {"x1": "sole"}}, "exact"),
        ({"mechanism": "context-free", "owners": OWNERS}, "approximate"),
        ({"mechanism": "context-free", "reserve_price": 0.1}, "approximate"),
        ({"mechanism": "context-free", "spending_caps": {"y": 5}}, "none"),
        ({"mechanism": "ucb", "owners": OWNERS}, "none"),
        ({"experts": ORDERED_EXPERTS, "visible_context": True}, "exact"),
        ({"experts": ORDERED_EXPERTS, "owners": OWNERS, "reserve_price": 0.1}, "none"),
    ],
)
def test_truthfulness_follows_the_features(arguments, level):
    assert Auction(NAMES, **arguments).truthfulness.level == level


def test_truthfulness_follows_later_changes():
    auction = Auction(NAMES, mechanism="context-free")
    auction.allocate([1] * 4, source="visitor")
    assert "sources" in auction.truthfulness.reason
    auction.set_spending_cap("y", 1)
    assert auction.truthfulness.level == "none"


def test_simulated_owners_gain_nothing_by_withdrawing_an_advertiser():
    def run(owners, bidders):
        market = Market([3, 2, 1, 0], [0.2] * 4, names=NAMES, owners=owners)
        arguments = {"bidders": bidders, "reserve_price": 0.5, "runs": 1, "seed": 1}
        result = simulate("perfect-information", market, 2000, **arguments)
        return result.utility[0, :2].sum(), result.lying_gains.max()

    withdrawn = {"x2": "shading:factor=0"}
    assert run(OWNERS, "truthful") == pytest.approx(run(OWNERS, withdrawn))
    assert run(None, withdrawn)[0] == pytest.approx(2 * run(None, "truthful")[0])


@pytest.mark.parametrize("mechanism", ["calibrated", "context-free"])
def test_compiled_and_interpreted_runs_agree_with_all_terms(mechanism):
    market = Market([3, 2, 1, 0.7], [0.2, 0.4, 0.5, 0.6], names=NAMES, owners=OWNERS)
    terms = {"reserve_price": 0.5, "position_effects": [1, 0.5], "spending_caps": {"x": 40}}
    terms |= {"active_rounds": {"y": [(50, 150), (200, 300)]}, "bidders": "best-responding"}
    terms |= {"fraud": sa.auction.Fraud(share=0.2, identities=2, bot_bid=1.0), "budget": 60}
    compiled, interpreted = (
        simulate(mechanism, market, 400, runs=2, seed=1, rebid_every=100, compiled=flag, **terms)
        for flag in (True, False)
    )
    np.testing.assert_allclose(compiled.paid, interpreted.paid, atol=1e-9)
    assert np.array_equal(compiled.shown, interpreted.shown)
    assert (compiled.paid[:, :2].sum(axis=1) <= 40).all()
    assert 0 < compiled.shown[:, 2].min() <= compiled.shown[:, 2].max() <= 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reserve_price": -1}, "reserve_price must be at least 0"),
        ({"owners": {"w": "x"}}, 'Unknown name in owners "w"'),
        ({"owners": {"y": 1}}, "Owner name 1"),
        ({"owners": ["x"] * 4}, "must be a mapping"),
        ({"spending_caps": {"y": float("nan")}}, 'cap of "y" must be a finite'),
        ({"position_effects": []}, "1 to 32 slots"),
        ({"position_effects": [2, 1]}, "must descend"),
        ({"position_effects": [1, 0.5], "experts": CONSTANT_EXPERTS}, "fill one slot"),
        ({"position_effects": [1, 0.5], "max_pending": 1}, "max_pending must be at least 2"),
        ({"price_decimals": 16}, "price_decimals"),
    ],
)
def test_invalid_terms_are_rejected(arguments, message):
    with pytest.raises(sa.InputError, match=message):
        Auction(NAMES, **arguments)
