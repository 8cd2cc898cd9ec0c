from steadyarm.policies.ucb import Ucb


class ImportanceWeightedUcb(Ucb):
    """UCB on the importance-weighted estimator (Xu's thesis, §4.3.1).

    Its estimates are hard to bias, but a poor arm needs many consecutive pulls to narrow them.

    Args:
        alpha: the width of the bonus.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(alpha, estimator="importance-weighted")
