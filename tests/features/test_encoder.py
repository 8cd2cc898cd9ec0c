import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyarm import InputError
from steadyarm.features import FeatureEncoder, flatten_context
from steadyarm.features.columns import encode_columns
from steadyarm.features.encoder import MAX_CATEGORIES

VALUES = st.none() | st.booleans() | st.floats(-1e9, 1e9) | st.sampled_from(["x", "y", "", "1"])
CONTEXTS = st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), min_size=1, max_size=8)


def create_encoder(*contexts):
    encoder = FeatureEncoder()
    for context in contexts:
        encoder.encode(context, 2)
    return encoder


@settings(derandomize=True, deadline=None, max_examples=150)
@given(CONTEXTS)
def test_fast_path_slow_path_and_restored_encoder_agree(contexts):
    encoder = FeatureEncoder()
    for context in contexts * 2:
        restored = FeatureEncoder(json.loads(json.dumps(encoder.features)))
        # A key without a value forces the slow path.
        expected = restored.encode(context | {"unused": None}, 2)
        np.testing.assert_array_equal(encoder.encode(context, 2), expected)
        assert encoder.features == restored.features


@settings(derandomize=True, deadline=None, max_examples=100)
@given(CONTEXTS)
def test_table_rows_equal_single_contexts_and_keep_them_distinct(contexts):
    encoder, table, _ = encode_columns({key: [each.get(key) for each in contexts] for key in "abc"})
    for row, context in zip(table, contexts, strict=True):
        np.testing.assert_array_equal(row, encoder.encode(context))
    distinct = {frozenset(flatten_context(context).items()) for context in contexts}
    assert len({tuple(row) for row in np.nan_to_num(table)}) == len(distinct)


def test_series_and_arrays_are_columns():
    frame = pl.DataFrame({"age": [30, None, 40], "device": ["web", "ios", "ios"]})
    table = encode_columns(frame.to_dict()).rows
    np.testing.assert_array_equal(table, [[1, 30, 0, 0, 1], [1, np.nan, 1, 1, 0], [1, 40, 0, 1, 0]])
    with pytest.raises(InputError, match=r"context\['age'\] must be a finite number"):
        encode_columns({"age": np.array([1.0, -np.inf])})
    with pytest.raises(InputError, match="'tags' must hold numbers and strings"):
        encode_columns({"tags": [["a"], ["b", "c"]]})


@pytest.mark.parametrize("convert", [list, tuple, np.array, lambda x: dict(enumerate(x))])
def test_an_array_is_a_dictionary_of_its_indices(convert):
    encoder = create_encoder(np.zeros(3))
    assert encoder.encode(convert([4, 5.5, 6])).tolist() == [1, 4, 5.5, 6]


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"0": math.nan, "1": 0.0}, r"context\['0'\] must be a finite number"),
        ({"new": "x", "1": 1e300}, "at most 1e.15, not 1e.300"),
        ({"0": 10**5000, "1": 0}, "not 1.00e.5000"),
        (np.array([0.0, math.inf]), "not inf"),
        (np.zeros(3), "has 3 numbers, but earlier arrays had 2"),
        (np.zeros((2, 1)), "1-D array"),
        (["a", "b"], "1-D array"),
        ("ios", "must be a dictionary"),
        ({"0": 1j, "1": 0}, "must be a number, a string, a list, a dictionary or None"),
        ({None: 1}, "key must be a string"),
        ({"0": "\ud800"}, "valid Unicode"),
        ({"0": "x" * 5000}, "5,000 characters"),
        (dict.fromkeys(range(5000), 1.0), "too many features"),
        (dict.fromkeys(range(2, 1026), 1.0), "too many features"),
    ],
)
def test_an_invalid_context_raises_and_changes_nothing(context, message):
    encoder = create_encoder([1.0, 2.0])
    with pytest.raises(InputError, match=message):
        encoder.encode(context, 2)
    assert encoder.encode([3.0, 4.0]).tolist() == [1, 3, 4]


def test_ids_do_not_exhaust_the_features_and_are_not_kept_as_text():
    encoder = create_encoder(*({"email": f"user{index}@example.com"} for index in range(300)))
    assert len(encoder) == 1 + MAX_CATEGORIES + 16
    assert "example" not in json.dumps(encoder.features)
    encoder.encode({"device": "ios"}, 2)
    assert encoder.encode({"device": "ios"}).nonzero()[0].tolist() == [0, 117]


def test_categories_after_a_keys_limit_are_distinguished():
    contexts = [{"device": device} for device in ("ios", "web", "android", "tv")]
    encoder = create_encoder(*({"device": f"junk{index}"} for index in range(100)), *contexts)
    rows = np.array([encoder.encode(context).copy() for context in contexts])
    assert np.linalg.matrix_rank(rows) == len(contexts)
    assert not rows[:, 1:101].any()
    for context, row in zip(contexts, rows, strict=True):
        assert (FeatureEncoder(encoder.features).encode(context | {"unused": None}) == row).all()


def test_many_numbers_leave_capacity_for_categories():
    numbers = dict.fromkeys(map(str, range(768)), 0.5)
    assert create_encoder(numbers | {"device": "ios"}).key_types["device"] is str


@pytest.mark.parametrize("value", [1.0, "text"])
def test_one_wide_context_leaves_capacity_for_later_keys(value):
    wide = {f"key{index}": value for index in range(1000)}
    encoder = create_encoder({"age": 30}, wide, {"age": 40, "income": 1, "device": "ios"})
    assert {"income", "device"} <= encoder.key_types.keys()
    assert len(encoder) < 50
