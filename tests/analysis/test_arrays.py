import numpy as np
import pytest

from steadyarm.analysis.arrays import find_first_rows, sum_by


@pytest.mark.parametrize("count", [1, 2, 64, 5000])
def test_first_rows_are_found_also_if_hashes_differ_in_their_low_bits_only(count):
    random = np.random.default_rng(count)
    high, low = random.integers(16, size=(2, count), dtype=np.uint64)
    hashes = high << 60 | low
    _, indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    assert (find_first_rows(hashes) == indices[inverse]).all()


def test_sums_equal_those_of_bincount():
    random = np.random.default_rng(0)
    indices, values = random.integers(9, size=100_000, dtype=np.uint8), random.random(100_000)
    assert sum_by(indices, 10, values) == pytest.approx(np.bincount(indices, values, 10))
