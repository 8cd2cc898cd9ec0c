"""A pay-per-click auction that withstands click fraud, after chapter 3 of Xu's thesis.

`settle` prices one round, `Auction` serves live traffic, and `simulate` measures a mechanism in a
`Market` against strategic bidders and fraud.
"""

lazy from steadyarm.auction import bidders, mechanisms
lazy from steadyarm.auction.bidders import Bidder
lazy from steadyarm.auction.comparison import Comparison, compare
lazy from steadyarm.auction.experts import Callables, Experts, ExpertTable, Thresholds
lazy from steadyarm.auction.fraud import Fraud
lazy from steadyarm.auction.fraud_search import BestFraud, find_best_fraud
lazy from steadyarm.auction.live.auction import Auction
lazy from steadyarm.auction.live.results import Account, Click, Decision, LedgerEntry, Status
lazy from steadyarm.auction.market import Market
lazy from steadyarm.auction.mechanisms import Mechanism, Truthfulness
lazy from steadyarm.auction.ordering import is_pre_ordered, order_conflict
lazy from steadyarm.auction.reading import read_market
lazy from steadyarm.auction.result import AuctionResult
lazy from steadyarm.auction.settlement import settle
lazy from steadyarm.auction.simulation import shading_gains, simulate
lazy from steadyarm.core.errors import UnknownDecisionError

__all__ = [
    "Account",
    "Auction",
    "AuctionResult",
    "BestFraud",
    "Bidder",
    "Callables",
    "Click",
    "Comparison",
    "Decision",
    "ExpertTable",
    "Experts",
    "Fraud",
    "LedgerEntry",
    "Market",
    "Mechanism",
    "Status",
    "Thresholds",
    "Truthfulness",
    "UnknownDecisionError",
    "bidders",
    "compare",
    "find_best_fraud",
    "is_pre_ordered",
    "mechanisms",
    "order_conflict",
    "read_market",
    "settle",
    "shading_gains",
    "simulate",
]
