"""Each baseline with its best non-default main setting, from `benchmarks/tune_baselines.py`."""

TUNED_UNKNOWN_BUDGET = (
    "active-elimination:alpha=0.6",
    "barbar:scale=0.0003",
    "epsilon-greedy:epsilon=0.2",
    "epsilon-greedy:explore_only=true,epsilon=0.1",
    "exp3:gamma=0.03",
    "exp3p:gamma=0.01",
    "explore-then-commit:explore_rounds=10000",
    "gaussian-thompson:sigma=2",
    "importance-weighted-ucb:alpha=0.05",
    "kl-ucb:scale=2",
    "ms-se-wr:scale=0.1",
    "multi-layer-elimination:scale=0.03",
    "pe-wr:scale=0.03",
    "robust-thompson:budget=30",
    "samba:alpha=0.05",
    "se-wr:budget=30",
    "se-wr-stop:budget=30",
    "tsallis-inf:scale=2",
    "ucb:alpha=2",
    "ucb-wr:budget=100",
    "ucb1:alpha=0.6",
)

TUNED_KNOWN_BUDGET = (
    "robust-thompson:sigma=0.03",
    "se-wr:scale=0.03",
    "se-wr-stop:scale=0.03",
    "ucb-wr:alpha=0.03",
)

DRIFT_BASELINES = (
    "thompson:estimator=discounted-mean",
    "thompson:estimator=sliding-window",
    "ucb1:alpha=0.3,estimator=discounted-mean",
    "ucb1:alpha=0.3,estimator=sliding-window",
)

TUNED_BY_TRACK = {
    "unknown": TUNED_UNKNOWN_BUDGET,
    "told": TUNED_KNOWN_BUDGET,
    "drift": DRIFT_BASELINES,
}
