"""The source defence, and what fraud gains against calibration."""

from collections import deque

import numpy as np
import pytest

import steadyarm as sa
from steadyarm.auction import Auction, Fraud, Market, find_best_fraud, simulate

MARKET = Market([1.2, 2.0, 0.8, 3.0], [0.041, 0.019, 0.029, 0.006], names=list("abcd"))
RATES = dict(zip(MARKET.names, MARKET.mean_rates, strict=True))


def serve_visitors(auction, count, bot_interval=None):
    """Returning visitors, and one bot that clicks the first advertiser. Returns its clicks."""
    random, clicks = np.random.default_rng(1), []
    for number in range(count):
        is_bot = bot_interval and number % bot_interval == 0
        source = "bot" if is_bot else int(random.integers(3000))
        decision = auction.allocate([3, 1, 1, 1], 0, source=source, now=0)
        if is_bot and decision.winner == "a":
            clicks.append(auction.click(decision.id, now=0))
        elif not is_bot and random.random() < RATES[decision.winner]:
            auction.click(decision.id, now=0)
    return clicks


def test_a_flagged_source_is_credited_and_no_longer_charged():
    auction = Auction(MARKET.names, reserve_price=0.5, seed=1)
    clicks = serve_visitors(auction, 6000, bot_interval=100)
    counted = [click for click in clicks if click.status == "counted"]
    assert 0 < len(counted) < 10
    assert set(clicks[len(counted) :]) == {("suspicious", "a", 0)}
    (fingerprint,) = auction.get_status().suspicious_sources
    entries = [entry for entry in auction.get_ledger() if entry.source == fingerprint]
    assert sum(entry.amount for entry in entries) == 0 < entries[0].amount
    assert auction.accounts()["a"].clicks == sum(
        entry.advertiser == "a" and entry.source != fingerprint for entry in auction.get_ledger()
    )


def test_fresh_identities_cannot_lower_the_weight_of_a_closed_population():
    auction = Auction(["a"], mechanism="context-free:epsilon=1", seed=1)
    for number in range(8000):
        is_bot = number % 20 == 0
        decision = auction.allocate([1], source=f"bot {number}" if is_bot else number % 101)
        if is_bot:
            auction.click(decision.id)
    # The 400 bots outnumber the 101 honest sources, whose weight may fall by at most 45%.
    assert auction.estimates()[0] < 0.05 / 0.55


def test_a_source_that_always_clicks_is_charged_if_it_is_the_only_one():
    auction = Auction(["a", "b"], seed=1)
    clicks = {auction.click(auction.allocate([2, 1], source="u").id).status for _ in range(2000)}
    assert clicks == {"counted"}


def test_honest_returning_visitors_are_all_charged():
    auction = Auction(MARKET.names, seed=1)
    serve_visitors(auction, 20_000)
    assert {entry.kind for entry in auction.get_ledger()} == {"charge"}


@pytest.mark.parametrize(
    ("mechanism", "experts"), [("context-free", None), ("contextual", [[0], [1], [2], [3]])]
)
def test_revocation_removes_a_source_from_the_estimates_and_the_bill(mechanism, experts):
    def run(is_clicking):
        arguments = {"mechanism": f"{mechanism}:epsilon=0.5", "source_cap": None, "seed": 1}
        auction = Auction(MARKET.names, experts, reserve_price=0.1, window=5, **arguments)
        for number in range(400):
            decision = auction.allocate([1] * 4, 0, source=number % 4, now=number)
            if (number % 4 == 0 and is_clicking) or (number % 4 == 1 and decision.explored):
                auction.click(decision.id, now=number)
        assert auction.revoke(0) == 100 * is_clicking
        return auction

    attacked, honest = run(True), run(False)
    assert attacked.estimates().any()
    np.testing.assert_allclose(attacked.estimates(), honest.estimates())
    assert attacked.get_status().advertisers == honest.get_status().advertisers
    assert attacked.click(attacked.allocate([1] * 4, 0, source="0").id).status == "revoked"


def test_calibration_corrects_an_estimate_despite_late_clicks():
    auction, random = Auction(["a", "b"], horizon=20_000, seed=1), np.random.default_rng(1)
    rates, pending, winners = {"a": 0.1, "b": 0.07}, deque(), []
    for _ in range(20_000):
        decision = auction.allocate([1, 1])
        winners.append(decision.winner)
        pending.append(decision.id if random.random() < rates[decision.winner] else None)
        if len(pending) > 1000 and (decision_id := pending.popleft()):
            auction.click(decision_id)
    assert winners[10_000:].count("a") > 9000
    assert auction.estimates()[0] == pytest.approx(0.1, rel=0.15)


def test_calibration_removes_most_of_the_gain_of_fraud_and_costs_no_welfare():
    paper, calibrated = (
        simulate(mechanism, MARKET, 150_000, runs=8, seed=11, checkpoints=1)
        for mechanism in ("context-free", "calibrated")
    )
    assert calibrated.regret.mean() < paper.regret.mean()
    attacked = simulate("context-free", MARKET, 150_000, fraud=Fraud(), runs=8, seed=11)
    undefended_gain = (attacked.utility - paper.utility)[:, 1].mean()
    assert undefended_gain > 1500
    assert find_best_fraud(calibrated).gain.mean < 0.5 * undefended_gain
    assert find_best_fraud(calibrated, identities=20).gain.mean < 0.05 * undefended_gain


def test_simulated_bots_keep_their_budget_and_flagged_ones_cost_nothing():
    def run(identities):
        fraud = Fraud(start=1000, share=0.05, identities=identities, bot_bid=100)
        return simulate("calibrated", MARKET, 5000, fraud=fraud, runs=3, seed=1, workers=1)

    fresh, flagged = run(None), run(1)
    assert fresh.spent.tolist() == flagged.spent.tolist() == [50] * 3
    assert fresh.paid_for_fakes[:, 1].min() > 10
    assert flagged.fake_clicks[:, 1].min() > 30
    assert flagged.paid_for_fakes.max() < 1e-9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Fraud(share=0), "share must be above 0"),
        (lambda: Fraud(identities=0), "identities must be at least 1"),
        (lambda: simulate("ucb", MARKET, fraud="bots"), "must be a Fraud"),
        (lambda: simulate("ucb", MARKET, fraud=Fraud(), attack="flood"), "excludes attack"),
        (lambda: simulate("ucb", MARKET, active_rounds={"a": (0, 5)}), r"\(start, stop\)"),
        (lambda: Auction(["a"]).allocate([1], source=1.5), "source must be"),
    ],
)
def test_invalid_fraud_is_rejected(call, message):
    with pytest.raises(sa.InputError, match=message):
        call()


@pytest.mark.parametrize("fraud", [None, Fraud()])
def test_search_reports_its_progress_up_to_completion(fraud):
    result, fractions = simulate("calibrated", MARKET, 500, fraud=fraud, runs=2, seed=1), []
    find_best_fraud(result, on_progress=fractions.append)
    assert len(fractions) > 25
    assert fractions == sorted(set(fractions))
    assert fractions[-1] == 1


def test_search_does_not_depend_on_the_worker_count():
    honest = simulate("context-free", MARKET, 5000, runs=2, seed=1)
    serial, parallel = (find_best_fraud(honest, 5, workers=count) for count in (1, 3))
    assert serial[:3] == parallel[:3]
