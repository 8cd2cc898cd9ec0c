"""How many times as long a simulation takes under each built-in attack as with none.

The games are those of `simulation.py`, and `steady` is added to its policies. An attack has its
default settings and no budget, unless its row says otherwise.
"""

import numpy as np
from scipy.stats import gmean
from simulation import SPECS
from timing import create_ladder, list_context_free_attacks, measure_seconds

from steadyarm.core.text import format_table

ARM_COUNTS = (2, 10, 100)
ATTACKS = [
    *((name, None) for name in list_context_free_attacks()),
    ("fake-clicks:share=0.01", None),
    ("fake-clicks:share=0.1", None),
    ("swap", 500),
]


def measure_cell(policy, arms, **options):
    runs = 32 if (policy, arms) == ("thompson", 100) else 256
    return measure_seconds(policy, create_ladder(arms), 10_000, runs, **options)


def measure_grid(**options):
    policies = [*SPECS.values(), "steady"]
    return np.array(
        [[measure_cell(each, arms, **options) for arms in ARM_COUNTS] for each in policies]
    )


def format_row(title, ratios):
    """`ratios` has an entry for each attack, policy and number of arms."""
    scripted = ratios[:, :-1]
    _, policy, arms = np.unravel_index(scripted.argmax(), scripted.shape)
    return [
        title,
        *(f"{ratio:.1f}" for ratio in gmean(ratios, axis=(0, 2))),
        f"{gmean(scripted, axis=None):.2f}",
        f"{scripted.max():.1f} ({[*SPECS][policy]}, {ARM_COUNTS[arms]} arms)",
    ]


clean = measure_grid()
ratios = np.array(
    [measure_grid(attack=attack, budget=budget) / clean for attack, budget in ATTACKS]
)
rows = [
    format_row(f"{attack}, budget {budget}" if budget else attack, ratios[index : index + 1])
    for index, (attack, budget) in enumerate(ATTACKS)
]
header = ["Attack", *SPECS, "steady", "The first five", "Worst cell"]
print(format_table([header, *rows, format_row("All", ratios)]))
