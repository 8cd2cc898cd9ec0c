"""The ledger, spending caps, and advertisers that come and go."""

import csv
import decimal
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steadyarm as sa
from steadyarm.auction import Auction

SECRET = b"a secret for these tests"


def sum_ledger(auction):
    totals = dict.fromkeys(auction.accounts(), 0)
    with decimal.localcontext(prec=100):
        for entry in auction.get_ledger():
            totals[entry.advertiser] += entry.amount
    return totals


def get_totals(auction):
    return {name: each.charged for name, each in auction.get_status().advertisers.items()}


def test_totals_are_exact_in_any_decimal_context():
    auction = Auction(["only"], reserve_price=0.1)
    with decimal.localcontext(prec=2):
        for _ in range(1001):
            auction.click(auction.allocate([1]).id)
    assert auction.accounts()["only"] == (1001, 1001, 100.1)
    assert get_totals(auction) == sum_ledger(auction) == {"only": Decimal("100.1")}


def test_pending_clicks_cannot_exceed_a_cap():
    auction = Auction(
        ["a", "b"], reserve_price=0.4, owners={"a": "x", "b": "x"}, spending_caps={"x": 1}
    )
    decisions = [auction.allocate([2, 2]) for _ in range(5)]
    assert [auction.click(each.id).charge for each in decisions] == [0.4, 0.4, 0.2, 0, 0]
    assert auction.allocate([2, 2]).winner is None
    with pytest.raises(sa.InputError, match="already charged"):
        auction.set_spending_cap("x", 0.9)
    auction.set_spending_cap("x", None)
    assert auction.allocate([2, 2]).price == 0.4


def test_immediate_clicks_reserve_no_budget():
    auction = Auction(["a"], reserve_price=0.4, spending_caps={"a": 1})
    assert [auction.click(auction.allocate([3]).id).charge for _ in range(2)] == [0.4, 0.4]
    with pytest.raises(sa.auction.UnknownDecisionError, match="no-fill"):
        auction.click(auction.allocate([3]).id)


def create_auction_with_late_clicks(**options):
    """Every tenth impression is clicked, 500 decisions later."""
    auction, ids = Auction(["old"], reserve_price=1, seed=1, **options), []

    def run_rounds(count, bids):
        for _ in range(count):
            ids.append(auction.allocate(bids, now=0).id)
            if len(ids) > 500 and len(ids) % 10 == 0:
                auction.click(ids[-501], now=0)

    run_rounds(3000, {"old": 1})
    return auction, run_rounds


def test_new_advertiser_gets_few_clicks_beyond_its_cap():
    auction, run_rounds = create_auction_with_late_clicks()
    auction.add_advertiser("new")
    auction.set_spending_cap("new", 20)
    run_rounds(4000, {"old": 1, "new": 5})
    account = auction.accounts()["new"]
    # Without a prior on its cost, it would win 500 impressions and 50 clicks before any charge.
    assert 18 <= account.charged <= 20
    assert account.clicks <= 25


def test_expired_impressions_release_their_reserved_budget():
    auction, _ = create_auction_with_late_clicks(window=60)
    auction.allocate([1], source="u1", now=0)
    auction.set_spending_cap("old", auction.get_status().advertisers["old"].charged + 10)
    assert auction.allocate([1], now=59).winner is None
    auction.allocate([1], now=61)
    assert auction.allocate([1], now=62).winner == "old"


@pytest.mark.parametrize("convert", [Decimal, str])
def test_cap_keeps_digits_that_a_float_would_round_up(convert):
    cap = Decimal("99999999.999999999")
    auction = Auction(["a"], reserve_price=5e7, spending_caps={"a": convert(cap)})
    auction = Auction.from_bytes(auction.to_bytes())
    for decision in [auction.allocate([5e7]) for _ in range(2)]:
        auction.click(decision.id)
    assert auction.get_status().spending_caps == {"a": cap}
    assert cap - 1 < get_totals(auction)["a"] <= cap


def test_ledger_is_not_exported_under_another_formats_suffix(tmp_path):
    with pytest.raises(sa.InputError, match="CSV"):
        Auction(["a"]).export_ledger(tmp_path / "ledger.parquet")
    assert not list(tmp_path.iterdir())


def test_expected_late_clicks_slow_delivery_before_a_cap():
    auction, pending, clicks = Auction(["a"], reserve_price=1, spending_caps={"a": 300}), [], []
    for number in range(6000):
        pending.append(auction.allocate([1]).id)
        if number >= 500 and number % 10 == 0 and pending[-500]:
            clicks.append(auction.click(pending[-500]).charge)
    # Without pacing, the 50 clicks that are in flight at the cap would be free.
    assert 295 <= sum(clicks) <= 300
    assert clicks.count(0) < 15


def test_advertisers_are_added_paused_and_removed():
    auction = Auction(["a", "b"], horizon=100, seed=1)
    pending = next(x for x in iter(lambda: auction.allocate([1, 2]), None) if x.winner == "b")

    def count_winners(bids):
        return Counter(auction.allocate(bids).winner for _ in range(100)).keys()

    auction.add_advertiser("c", owner="a", paused=True)
    assert count_winners({"a": 1, "b": 2}) == {"a", "b"}
    auction.resume_advertiser("c")
    auction.pause_advertiser("b")
    assert count_winners([1, 9, 3]) == count_winners({"a": 1, "c": 3}) == {"a", "c"}
    auction.remove_advertiser("b")
    assert (auction.advertisers, count_winners([1, 3])) == (["a", "c"], {"a", "c"})
    assert auction.click(pending.id) == ("counted", "b", pending.price)
    for call, message in [
        (lambda: auction.resume_advertiser("b"), "has been removed"),
        (lambda: auction.add_advertiser("b", owner="a"), "cannot change"),
        (lambda: auction.add_advertiser("a"), "exists already"),
        (lambda: auction.add_advertiser("\ud800"), "not valid Unicode"),
        (lambda: auction.pause_advertiser("d"), "Unknown advertiser"),
        (lambda: auction.allocate([1, 2, 3]), "2 advertisers but 3 bids"),
    ]:
        with pytest.raises(sa.InputError, match=message):
            call()
    auction.add_advertiser("b")
    assert count_winners([1, 2, 3]) == {"a", "b", "c"}


@pytest.mark.parametrize("mechanism", ["contextual", "calibrated-contextual"])
def test_an_advertiser_that_is_added_to_experts_is_estimated_without_bias(mechanism):
    auction = Auction(["a"], [["a", "a"]], mechanism=f"{mechanism}:epsilon=1", seed=1)
    for number in range(400):
        if number == 300:
            auction.add_advertiser("b")
        auction.click(auction.allocate([1] * len(auction.advertisers), number % 2).id)
    np.testing.assert_allclose(auction.estimates(), np.eye(2))


def run_operations(auction, seed, pending):
    """Random calls of every kind, and their results. No total may ever exceed a cap."""
    random, results = np.random.default_rng(seed), []
    for _ in range(120):
        names, source = auction.advertisers, f"u{random.integers(8)}"
        bids, draw = random.random(len(names)) * 2, random.random()
        pending += auction.allocate_slots(bids, int(random.integers(2)), source=source, now=0)
        if draw < 0.5 and pending:
            results.append(auction.click(pending.pop(random.integers(len(pending))).id, now=0))
        elif draw < 0.52:
            results.append(auction.revoke(source, now=0))
        elif draw < 0.54:
            auction.add_advertiser(f"new {len(names)}", owner="x")
        elif draw < 0.6:
            change = auction.pause_advertiser if draw < 0.56 else auction.resume_advertiser
            change(str(random.choice(names)))
        status = auction.get_status()
        assert sum(x.charged for x in status.advertisers.values() if x.owner == "x") <= 6
        assert status.advertisers["a"].charged <= Decimal("2.5")
    return results


@settings(max_examples=15)
@given(
    st.sampled_from(
        [{}, {"position_effects": [1, 0.5]}, {"experts": [[0, 1], [2, 1]]}, {"max_sources": 3}]
    ),
    st.integers(0, 2**32),
)
def test_the_ledger_balances_and_a_restart_changes_nothing(options, seed):
    terms = {"owners": {"a": "x", "b": "x"}, "spending_caps": {"x": 6, "a": 2.5}}
    terms |= {"reserve_price": 0.2, "horizon": 100, "max_pending": 60}
    auction, pending = Auction(["a", "b", "c"], seed=1, secret=SECRET, **terms, **options), []
    run_operations(auction, seed, pending)
    resumed = Auction.from_bytes(auction.to_bytes())
    expected = run_operations(auction, seed + 1, list(pending))
    assert run_operations(resumed, seed + 1, pending) == expected
    assert resumed.to_bytes() == auction.to_bytes()
    assert sum_ledger(resumed) == get_totals(auction)


def test_the_export_is_safe_in_a_spreadsheet_and_survives_trimming(tmp_path):
    auction = Auction(["=cmd()"], owners={"=cmd()": 'x;+1,"'}, reserve_price=1e-7)
    ids = [auction.allocate([1], source=source).id for source in ("old", "new")]
    list(map(auction.click, ids))
    auction.trim_ledger(1)
    assert auction.revoke(["old", "new"]) == 1
    auction.export_ledger(path := tmp_path / "ledger.csv")
    rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["number"], row["kind"], row["amount"], row["decision"]) for row in rows] == [
        ("1", "charge", "0.0000001", ids[1]),
        ("2", "credit-revoked", "-0.0000001", ids[1]),
    ]
    assert (rows[0]["advertiser"], rows[0]["owner"]) == ("'=cmd()", "x;'+1,\"")
    assert auction.get_ledger(5) == []
    with pytest.raises(sa.InputError, match="stop must be at most"):
        auction.trim_ledger(4)
