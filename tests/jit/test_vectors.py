import numpy as np

from steadyarm import Compiled, Floats, FloatTable
from steadyarm.core.vectors import add_scaled, combine_rows, compute_dot, prefetch
from steadyarm.jit import create_runtime


class Kernels(Compiled):
    def run(self, left: Floats, right: Floats, table: FloatTable) -> float:
        prefetch(right)
        combine_rows(left, right, table)
        add_scaled(left, 0.3, right)
        return compute_dot(left, right)


def test_kernels_round_as_plain_python_and_stop_at_the_shorter_array():
    run, random = create_runtime(Kernels(), True).get_method("run"), np.random.default_rng(1)
    for counts in random.integers(0, 300, (200, 4)) >> np.arange(200)[:, None] % 6:
        left, right, table = (random.normal(size=x) for x in (counts[0], counts[1], counts[2:]))
        expected, count = left.copy(), min(counts[:2])
        assert (result := run(left, right, table)) == Kernels().run(expected, right, table)
        assert (left == expected).all()
        assert abs(result - left[:count] @ right[:count]) < 1e-9
