import io
import math
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steadyarm as sa
from steadyarm.auction import Auction, ExpertTable, Thresholds, UnknownDecisionError, settle
from steadyarm.storage.archive import parse_archive

NAMES = ["a", "b", "c"]
BIDS = {"a": 3.0, "b": 2.0, "c": 1.0}
ROWS = [[0, 1], [1, 0], [0, 0], [2, 1], [1, 1]]
RATES = np.array([[0.6, 0.3, 0.2], [0.1, 0.5, 0.4]])
SECRET = b"a secret for these tests"
FUNCTIONS = [row.__getitem__ for row in ROWS]

KINDS = {
    "table": {"experts": ROWS, "mechanism": "contextual:epsilon=0.3"},
    "functions": {"experts": FUNCTIONS, "mechanism": "contextual:epsilon=0.3"},
    "thresholds": {"experts": Thresholds([-1, 0.5, 2]), "visible_context": True, "horizon": 100},
    "context-free": {"mechanism": "context-free:epsilon=0.3"},
    "explore-then-commit": {"mechanism": "explore-then-commit:explore_rounds=40"},
    "calibrated": {"horizon": 300},
    "calibrated-contextual": {"experts": ROWS, "horizon": 300},
    "ucb": {"mechanism": "ucb"},
    "perfect": {"experts": ROWS, "mechanism": "perfect-information", "click_table": np.eye(5, 3)},
}


def create_auction(kind, **changes):
    return Auction(NAMES, **{"seed": 1, "secret": SECRET, **KINDS[kind], **changes})


def run_rounds(auction, rounds, seed=0):
    """Rounds with changing bids, clicked at `RATES`; returns each one's bids and decision."""
    random, log = np.random.default_rng(seed), []
    for _ in range(rounds):
        bids, context = random.choice([0, 1, 2.5, random.random()], 3), int(random.integers(2))
        decision = auction.allocate(bids, context, now=0)
        if random.random() < RATES[context, NAMES.index(decision.winner)]:
            auction.click(decision.id, now=0)
        log.append((bids.tolist(), decision))
    return log


@pytest.mark.parametrize("kind", KINDS)
def test_no_live_price_is_negative_or_above_the_bid(kind):
    log = run_rounds(create_auction(kind), 400)
    assert any(decision.price > 0 for _, decision in log)
    for bids, decision in log:
        assert (
            0 <= decision.price <= (0 if decision.explored else bids[NAMES.index(decision.winner)])
        )


def test_a_single_bidder_pays_nothing_without_a_reserve_price():
    auction = Auction(["only"], seed=1, horizon=100)
    assert {auction.click(auction.allocate([5]).id).charge for _ in range(50)} == {0}


def test_live_estimates_converge_and_prices_match_settle():
    auction = create_auction("table")
    run_rounds(auction, 6000)
    expected = sa.auction.Market([1] * 3, RATES).click_table(ROWS)
    # An estimate is K times a share of about 1,800 rounds, whose probability is at most 0.4/K.
    assert np.abs(auction.estimates() - expected).max() < 4 * math.sqrt(3 * 0.4 / 1800)
    expert, prices = settle(auction.estimates(), list(BIDS.values()))
    decision = next(d for d in iter(lambda: auction.allocate(BIDS, 0), None) if not d.explored)
    assert decision.expert == expert
    assert decision.price == pytest.approx(prices[NAMES.index(decision.winner)])


def test_the_context_free_price_is_the_weighted_second_price():
    auction = create_auction("explore-then-commit")
    run_rounds(auction, 40)
    rates = auction.estimates()
    scores, decision = rates * [3, 2, 1], auction.allocate(BIDS)
    assert decision.winner == NAMES[scores.argmax()]
    assert decision.price == pytest.approx(np.sort(scores)[-2] / rates[scores.argmax()])


@pytest.mark.parametrize("kind", ["table", "context-free", "explore-then-commit"])
def test_bids_change_neither_exploration_nor_estimates(kind):
    outcomes = []
    for bids in ([3, 2, 1], [0, 0, 9]):
        auction = create_auction(kind)
        decisions = [auction.allocate(bids, 0) for _ in range(200)]
        for decision in decisions[::2]:
            auction.click(decision.id)
        explored = [decision.winner if decision.explored else None for decision in decisions]
        outcomes.append((explored, auction.estimates().tolist()))
    assert outcomes[0] == outcomes[1]


def test_functions_decide_as_their_table_does():
    assert run_rounds(create_auction("functions"), 300) == run_rounds(create_auction("table"), 300)


@pytest.mark.parametrize(
    ("mechanism", "experts"), [("context-free", None), ("contextual", [[0], [1]])]
)
def test_ties_before_any_click_are_shared(mechanism, experts):
    auction = Auction(["a", "b"], experts, mechanism=mechanism, seed=1)
    assert 430 <= sum(auction.allocate([1, 1], 0).winner == "a" for _ in range(1000)) <= 570


def test_the_default_rate_is_usable_and_the_theorems_is_capped():
    names, experts = list("abcdefghij"), np.zeros((1000, 1), dtype=int)
    assert Auction(names, experts).mechanism.get_exploration_probability() < 0.05
    theorem_auction = Auction(names, experts, mechanism="contextual:epsilon=theorem")
    assert theorem_auction.mechanism.get_exploration_probability() == 1


def test_a_click_is_charged_once():
    auction = create_auction("ucb")
    decision = auction.allocate(BIDS)
    clicks = [auction.click(decision.id) for _ in range(100)]
    assert clicks == [("counted", "a", 2.0)] + [("duplicate", "a", 0.0)] * 99
    assert auction.accounts()["a"] == (1, 1, 2.0)


def test_a_click_after_the_window_is_free_and_changes_nothing():
    auction = create_auction("ucb", window=60)
    early, late = (auction.allocate(BIDS, now=0) for _ in range(2))
    assert auction.click(early.id, now=59).status == "counted"
    before = auction.to_bytes()
    assert auction.click(late.id, now=61) == auction.click(early.id, now=61) == ("expired", None, 0)
    assert auction.to_bytes() == before


@pytest.mark.parametrize("limit", [{"max_pending": 10}, {"window": 9.5}])
def test_pending_buffer_memory_is_bounded(limit):
    auction, sizes, decisions = (
        create_auction("table", mechanism="contextual:epsilon=1", **limit),
        [],
        [],
    )
    for now in range(500):
        decisions.append(auction.allocate(BIDS, 0, now=now))
        if now in (20, 499):
            sizes.append(len(auction.to_bytes()))
    assert sizes[0] == sizes[1]
    statuses = [auction.click(decision.id, now=499).status for decision in decisions]
    assert statuses == ["expired"] * 490 + ["counted"] * 10


def test_ids_do_not_follow_from_the_seed():
    auction, identical = (Auction(NAMES, seed=1) for _ in range(2))
    decision, foreign = auction.allocate(BIDS), identical.allocate(BIDS)
    auction.allocate(BIDS)
    before = auction.to_bytes()
    for invalid_id in (foreign.id, "1" + decision.id[1:], "0" + decision.id, "", "é", None, 0):
        with pytest.raises(UnknownDecisionError):
            auction.click(invalid_id)
    assert auction.to_bytes() == before


@pytest.mark.parametrize(
    ("bids", "context", "message"),
    [
        (BIDS | {"b": -1}, 0, 'bid of "b" must be at least 0'),
        (BIDS | {"b": math.nan}, 0, 'bid of "b" must be a finite'),
        (BIDS | {"b": math.inf}, 0, 'bid of "b" must be a finite'),
        (BIDS | {"b": 10**400}, 0, 'bid of "b" must be'),
        ({"a": 1, "b": 1, "z": 1}, 0, 'Unknown advertiser "z"'),
        (BIDS | {"b": None}, 0, 'bid of "b" must be a number'),
        (BIDS | {"b": "2"}, 0, 'bid of "b" must be a number'),
        (BIDS | {"b": True}, 0, 'bid of "b" must be a number'),
        (BIDS | {"b": Decimal("sNaN")}, 0, 'bid of "b" must be a'),
        (BIDS | {"z": 1}, 0, 'Unknown advertiser "z"'),
        ({"a": 1, "b": 1}, 0, '"c" has no bid'),
        ([1, 2], 0, "3 advertisers but 2 bids"),
        ("123", 0, "list of numbers"),
        (BIDS, 7, "Unknown context"),
        (BIDS, [0], "Unknown context"),
    ],
)
def test_a_rejected_allocation_changes_nothing(bids, context, message):
    auction, identical = create_auction("table"), create_auction("table")
    run_rounds(auction, 20), run_rounds(identical, 20)
    with pytest.raises(sa.InputError, match=message):
        auction.allocate(bids, context)
    assert auction.to_bytes() == identical.to_bytes()
    assert run_rounds(auction, 20, seed=1) == run_rounds(identical, 20, seed=1)


def test_an_expert_that_fails_changes_nothing():
    auction = Auction(NAMES, [lambda context: context], seed=1)
    before = auction.to_bytes()
    with pytest.raises(sa.InputError, match="Expert 0: 3 is not an advertiser"):
        auction.allocate(BIDS, 3)
    assert auction.to_bytes() == before


def test_bids_may_be_decimals_or_millionths():
    assert create_auction("ucb").allocate([Decimal("0.30"), Decimal("0.20"), 0]).price == 0.2
    assert create_auction("ucb").allocate(np.array([300_000, 200_000, 0])).price == 200_000


@settings(max_examples=25)
@given(st.sampled_from(list(KINDS)), st.integers(0, 80))
def test_a_restart_changes_no_decision_or_pending_click(kind, rounds):
    uninterrupted = create_auction(kind, max_pending=30)
    earlier = run_rounds(uninterrupted, rounds)
    resumed = Auction.from_bytes(
        uninterrupted.to_bytes(), FUNCTIONS if kind == "functions" else None
    )
    for _, decision in earlier:
        assert resumed.click(decision.id, now=1) == uninterrupted.click(decision.id, now=1)
    assert run_rounds(resumed, 40, seed=1) == run_rounds(uninterrupted, 40, seed=1)
    assert resumed.to_bytes() == uninterrupted.to_bytes()


def test_a_click_from_before_a_restore_is_charged_to_nobody():
    auction = create_auction("context-free")
    backup, lost = auction.to_bytes(), auction.allocate(BIDS, now=1)
    restored = Auction.from_bytes(backup)
    kept = restored.allocate(BIDS, now=2)
    with pytest.raises(UnknownDecisionError):
        restored.click(lost.id, now=3)
    assert restored.click(kept.id, now=3).status == "counted"


def test_a_saved_auction_resumes_in_a_new_process(tmp_path):
    auction = create_auction("table", experts=ExpertTable(ROWS, [0, 1]))
    run_rounds(auction, 500)
    auction.save(tmp_path / "state")
    script = (
        "import sys, steadyarm as sa; a = sa.auction.Auction.load(sys.argv[1]);"
        "print([a.allocate([3, 2, 1], n % 2, now=1) for n in range(500)])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "state"], text=True)
    assert printed.strip() == str([auction.allocate([3, 2, 1], n % 2, now=1) for n in range(500)])


def test_invalid_saved_state_is_rejected():
    auction = create_auction("table")
    run_rounds(auction, 20)
    content = auction.to_bytes()
    archive = parse_archive(content, "auction", 3, "")

    def replace_array(key, value):
        return archive._replace(arrays={**archive.arrays, f"state/{key}": value}).to_bytes()

    np.savez(other := io.BytesIO(), x=1)
    for invalid, message in [
        (content[:-40], "truncated"),
        (other.getvalue(), "not a saved auction"),
        (archive._replace(version=4).to_bytes(), "Upgrade"),
        (archive._replace(header={}).to_bytes(), "corrupt"),
        (replace_array("decisions/winners", np.full(20, 3, np.int32)), "out of range: 3"),
        (replace_array("decisions/prices", np.full(20, -1.0)), "out of range: -1"),
        (replace_array("decisions/start", np.array(-1)), "out of range: -1"),
        (replace_array("advice/bits", np.zeros(99, np.uint8)), "bytes per exploring decision"),
        (replace_array("decisions/sources", np.zeros(20, np.int32)), "out of range: 0"),
        (replace_array("decisions/positions", np.ones(20, np.uint8)), "out of range: 1"),
        (replace_array("mature_until", np.array(21)), "out of range: 21"),
        (replace_array("accounts/charges", np.full(3, "Infinity")), "out of range: Inf"),
        (replace_array("mechanism/ranking/weights", np.full((3, 5), np.nan)), "out of range: nan"),
        (replace_array("mechanism/impressions", np.zeros(2)), r"of shape \(3,\)"),
        (create_auction("functions").to_bytes(), "5 experts that are code"),
    ]:
        with pytest.raises(sa.InputError, match=message):
            Auction.from_bytes(invalid)


def test_threads_that_report_the_same_clicks_charge_each_once():
    auction = create_auction("context-free")
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda _: auction.allocate(BIDS).id, range(1000)))
        clicks = list(pool.map(auction.click, np.repeat(ids, 2).tolist()))
    assert Counter(click.status for click in clicks) == {"counted": 1000, "duplicate": 1000}
    charged = sum(account.charged for account in auction.accounts().values())
    assert charged == pytest.approx(sum(click.charge for click in clicks))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"advertisers": []}, "1 to 100,000 advertisers"),
        ({"advertisers": "ab"}, "list of names"),
        ({"advertisers": ["a", "a"]}, 'named "a"'),
        ({"mechanism": "contextual"}, "needs experts"),
        ({"mechanism": "ucb", "experts": ROWS}, "does not use experts"),
        ({"mechanism": "perfect-information", "experts": ROWS}, "click_table"),
        ({"mechanism": "context-free:epsilon=0"}, "above 0"),
        ({"experts": ROWS, "click_table": np.eye(2)}, r"\(5, 3\)"),
        ({"window": 0}, "window"),
        ({"secret": b"short"}, "16 bytes"),
    ],
)
def test_invalid_settings_are_rejected(arguments, message):
    with pytest.raises(sa.InputError, match=message):
        Auction(**{"advertisers": NAMES} | arguments)
