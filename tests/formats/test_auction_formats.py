"""Auction format 3. Running this file writes its fixtures, which needs format 3 to be current."""

import json
from pathlib import Path
from random import Random

import pytest
from formats.support import EXPECTED, assert_matches

from steadyarm.auction import Auction

DIRECTORY = Path(__file__).with_name("auctions")
FIXTURES = {
    "slots": {"position_effects": [1, 0.5]},
    "experts": {"experts": [["x", "y"], ["y", "z"], ["x", "x"]]},
}


def run_rounds(auction, seed):
    """Returning visitors, and a bot. The last decisions stay pending."""
    generator, decisions = Random(seed), []
    for number in range(300):
        bids = {name: round(2 * generator.random(), 2) for name in auction.advertisers}
        source = "bot" if number % 10 == 0 else int(200 * generator.random())
        for decision in auction.allocate_slots(bids, number % 2, source=source, now=number):
            decisions.append(list(decision))
            if generator.random() < (0.9 if source == "bot" else 0.05) and number < 290:
                auction.click(decision.id, now=number)
    return decisions


def continue_auction(auction, pending_id):
    result = [auction.click(pending_id, now=300), auction.revoke(range(50), now=300)]
    result += [run_rounds(auction, 2)[-20:], auction.get_status()[:4], auction.get_ledger(limit=30)]
    return json.loads(json.dumps([*result, auction.estimates().tolist()], default=str))


@pytest.mark.parametrize("name", FIXTURES)
def test_a_format_3_auction_continues(name):
    pending_id, expected = json.loads((DIRECTORY / f"{name}-3.json").read_text())
    auction = Auction.load(DIRECTORY / f"{name}-3.npz")
    assert_matches(continue_auction(auction, pending_id), expected)


@pytest.mark.parametrize("name", ["context-free", "contextual-table"])
def test_an_older_auction_gets_a_ledger_and_the_new_operations(name, v1_directory):
    entry = EXPECTED["auctions"][name]
    auction, now = Auction.load(v1_directory / entry["file"]), entry["inputs"]["time"]
    accounts = entry["expected"]["loaded"]["accounts"]
    assert {(x.kind, x.advertiser, float(x.amount)) for x in auction.get_ledger()} == {
        ("opening-balance", key, each["charged"])
        for key, each in accounts.items()
        if each["charged"]
    }
    auction.add_advertiser("w")
    decisions = (auction.allocate([1] * 4, "news", source="bot", now=now) for _ in range(1000))
    auction.click(next(each.id for each in decisions if each.winner == "w"), now=now)
    assert auction.revoke("bot") == 1


def write_fixtures():
    DIRECTORY.mkdir(exist_ok=True)
    terms = {"owners": {"x": "o", "y": "o"}, "spending_caps": {"o": 40}, "reserve_price": 0.1}
    for name, options in FIXTURES.items():
        auction = Auction(
            ["x", "y", "z"], horizon=1000, seed=1, secret=bytes(16), **terms, **options
        )
        auction.add_advertiser("w", paused=name == "slots")
        auction.revoke(60, now=0)
        pending_id = run_rounds(auction, 1)[-1][0]
        auction.save(DIRECTORY / f"{name}-3.npz")
        expected = continue_auction(auction, pending_id)
        (DIRECTORY / f"{name}-3.json").write_text(json.dumps([pending_id, expected]) + "\n")


if __name__ == "__main__":
    write_fixtures()
