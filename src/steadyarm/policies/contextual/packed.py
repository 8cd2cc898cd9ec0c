"""Symmetric matrices, packed as their lower triangle by rows, so that they grow by appending.

Each function covers as many rows as its first vector has entries.
"""

from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.vectors import add_scaled, compute_dot


def get_row_start(row: int) -> int:
    return (row * (row + 1)) >> 1


def trim_zeros(context: Floats) -> Floats:
    """`context` without the trailing zeros of features that do not exist yet."""
    count = len(context)
    while count > 1 and context[count - 1] == 0.0:
        count -= 1
    return context[:count]


@noinline
def add_outer_product(matrix: Floats, factor: float, vector: Floats) -> None:
    """Add `factor`·v·vᵀ."""
    start = 0
    for row in range(len(vector)):
        if vector[row] != 0.0:
            add_scaled(matrix[start:], factor * vector[row], vector[: row + 1])
        start += row + 1


def multiply_vector(product: Floats, matrix: Floats, vector: Floats) -> None:
    start = 0
    for row in range(len(product)):
        product[row] = compute_dot(matrix[start:], vector[: row + 1])
        if vector[row] != 0.0:
            add_scaled(product[:row], vector[row], matrix[start:])
        start += row + 1


def solve_ridge(solution: Floats, gram: Floats, totals: Floats, penalty: float) -> None:
    """Solve (`gram` + `penalty`·I)·x = `totals` without a penalty on x₀. Both inputs are destroyed.

    Gaussian elimination starts from the last row, so each step updates a prefix of `gram`.
    """
    for row in range(len(solution) - 1, -1, -1):
        start = get_row_start(row)
        entries = gram[start : start + row]
        gram[start + row] = pivot = max(gram[start + row], 1e-12) + (penalty if row else 0.0)
        add_outer_product(gram, -1.0 / pivot, entries)
        add_scaled(totals, -totals[row] / pivot, entries)
    for row in range(len(solution)):
        start = get_row_start(row)
        solution[row] = (totals[row] - compute_dot(gram[start:], solution[:row])) / gram[
            start + row
        ]
