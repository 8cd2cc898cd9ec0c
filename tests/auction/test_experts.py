import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import steadyarm as sa
from steadyarm.auction import (
    Auction,
    ExpertTable,
    Market,
    Thresholds,
    is_pre_ordered,
    order_conflict,
)

NAMES = ["a", "b", "c"]


class FakeClassifier:
    """Takes rows of features, as a fitted classifier does."""

    def predict(self, rows):
        return np.where(np.asarray(rows)[:, 0] > 0, "b", "a")


@given(st.lists(st.lists(st.integers(0, 2), min_size=3, max_size=3), min_size=1, max_size=4))
def test_the_order_check_agrees_with_the_definition(rows):
    table = np.array(rows)
    ordered = all(
        ((one == a) >= (other == a)).all() or ((one == a) <= (other == a)).all()
        for one, other in itertools.combinations(table, 2)
        for a in range(3)
    )
    conflict = order_conflict(rows, NAMES)
    assert (conflict is None) == ordered
    if conflict:
        shown = table[np.ix_(conflict.experts, conflict.contexts)] == NAMES.index(
            conflict.advertiser
        )
        assert shown.tolist() == [[True, False], [False, True]]


def test_one_threshold_is_pre_ordered_and_two_are_not():
    assert is_pre_ordered(Thresholds([0.2, 0.5, 0.7]), NAMES)
    assert not is_pre_ordered(Thresholds([[0.1, 0.3], [0.5, 0.7]], NAMES), NAMES)
    assert not is_pre_ordered(Thresholds([0.5, 0.5], [["a", "b"], ["b", "a"]]), NAMES)


def test_all_kinds_of_expert_give_the_same_click_table():
    rates = [[0.5, 0.25], [0.125, 1.0]]
    by_number = Market([1, 1], rates, names=["a", "b"], contexts=[0, 1], shares=[3, 1])
    by_features = Market([1, 1], rates, names=["a", "b"], contexts=np.eye(2)[::-1], shares=[3, 1])
    expected = [[0.375, 0.25]]
    assert by_number.click_table([["a", "b"]]).tolist() == expected
    assert by_number.click_table(Thresholds([0.0])).tolist() == expected
    assert by_number.click_table([lambda context: context]).tolist() == expected
    assert by_features.click_table([FakeClassifier()]).tolist() == expected


def test_threshold_intervals_include_their_upper_cut():
    experts = Thresholds([[1.0, 2.0]], NAMES).bind(
        Market([1] * 3, [0] * 3, names=NAMES).advertisers
    )
    contexts = [1.0, 1.5, 2.0, 2.5]
    assert [experts.get_winner(0, x) for x in contexts] == [0, 1, 1, 2]
    assert experts.tabulate_advice(contexts).ravel().tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("experts", "visible", "level"),
    [
        ([["a", "b"], ["b", "a"]], False, "approximate"),
        ([["a", "b"], ["b", "a"]], True, "none"),
        ([FakeClassifier()], True, "none"),
        (Thresholds([0.2, 0.5]), True, "exact"),
        (None, True, "approximate"),
    ],
)
def test_truthfulness_is_claimed_only_where_it_is_proved(experts, visible, level):
    assert Auction(NAMES, experts, visible_context=visible).truthfulness.level == level


def test_default_experts_are_capped_and_include_the_optimum():
    random = np.random.default_rng(1)
    market = Market(random.random(6), random.random((30, 6)))
    welfare = market.click_table(market.default_experts()) @ market.values
    assert 6 < len(welfare) <= 1024
    assert welfare.max() == pytest.approx((market.click_rates * market.values).max(axis=1).mean())


@pytest.mark.parametrize(
    ("create_experts", "message"),
    [
        (lambda: [["a", "z"]], 'Unknown advertiser "z"'),
        (lambda: np.array([[0, 3]]), "3 is not an advertiser"),
        (lambda: np.array([[-1, 0]]), "-1 is not an advertiser"),
        (lambda: [[0.5, 1]], "0.5 is not an advertiser"),
        (lambda: [[0, 1], [0]], "all of one length"),
        (lambda: [], "one row"),
        (lambda: [len, 3], "neither a function"),
        (lambda: ExpertTable([[0, 1]], ["x", "x"]), "distinct labels"),
        (lambda: Thresholds([[2, 1]], NAMES), "ascending order"),
        (lambda: Thresholds([1], NAMES), "one more winner"),
        (lambda: Thresholds([np.nan]), "finite"),
    ],
)
def test_invalid_experts_are_rejected(create_experts, message):
    with pytest.raises(sa.InputError, match=message):
        Auction(NAMES, create_experts())
