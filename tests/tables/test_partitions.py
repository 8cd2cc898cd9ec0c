import numpy as np
import polars as pl
import pytest

from steadyarm.core.errors import InputError
from steadyarm.tables import read_arms, read_event_log, read_table

BALANCED = "x,a,1000,50\nx,b,1010,60\ny,a,500,55\ny,b,490,62\n"
CONFOUNDED = "x,a,1000,10\nx,b,900,20\ny,a,500,100\ny,b,2000,100\n"
OTHER_ARMS = "x,a,1000,50\nx,b,1010,60\ny,a,500,25\ny,c,490,30\n"
SAME_TRIALS = "x,a,1000,50\nx,b,1010,60\ny,a,1000,5\ny,b,1010,7\n"


@pytest.mark.parametrize(
    "name",
    [
        *["banner_test_id", "experimentKey", "A/B test", "exp_id", "Feature flag", "metric_id"],
        *["optimizely_experiment", "trial_id", "new_checkout_test", "TESTID", "goal"],
    ],
)
def test_experiment_id_is_recognized_by_name_in_a_log(name):
    log = pl.DataFrame({name: ["x", "x", "y", "y"], "arm": ["a", "b"] * 2, "click": [0, 1, 1, 0]})
    with pytest.raises(InputError, match=f'--where "{name}=x"'):
        read_arms(log)


def test_row_id_and_flag_of_a_log_are_not_experiments():
    log = pl.DataFrame(
        {"trial_id": [1, 2, 3], "is_test": [0, 0, 1], "arm": "a", "click": [0, 1, 0]}
    )
    assert read_arms(log).trials.tolist() == [3]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("run_id", BALANCED),
        ("layer", CONFOUNDED),
        ("campaign", CONFOUNDED),
        ("layer", OTHER_ARMS),
        ("Ziel", SAME_TRIALS),
    ],
)
def test_experiments_are_recognized_by_the_structure_of_counts(write_file, name, rows):
    path = write_file(f"{name},variant,visitors,conversions\n{rows}")
    with pytest.raises(InputError, match=f'--where "{name}=x"'):
        read_arms(path)
    assert read_arms(path, where={name: "x"}).trials[0] == 1000
    assert read_arms(path, where={name: "*"}).trials[0] > 1000


@pytest.mark.parametrize(
    ("header", "rows"),
    [("Gerät,variant", BALANCED), ("device,variant", CONFOUNDED), ("campaign,text", OTHER_ARMS)],
)
def test_segments_are_summed(write_file, header, rows):
    path = write_file(f"{header},visitors,conversions\n{rows}")
    assert read_arms(path, arm="2").trials[0] == 1500


def test_file_per_experiment_is_not_pooled(write_file):
    header = "variant,visitors,conversions\n"
    paths = [
        write_file(header + "a,900,9\nb,900,18", "x.csv"),
        write_file(header + "a,90,9\nc,80,9"),
    ]
    with pytest.raises(InputError, match='--where "file=x"'):
        read_arms(paths)


@pytest.mark.parametrize("read", [read_arms, read_event_log])
def test_experiments_of_a_log_are_recognized_by_their_arms(read):
    log = pl.DataFrame({"layer": ["x"] * 300 + ["y"] * 100, "click": [0, 1, 1, 0] * 100})
    with pytest.raises(InputError, match='--where "layer=x"'):
        read(log.with_columns(variant=pl.Series(["a", "b"] * 150 + ["a", "c"] * 50)))


def test_attribute_of_each_arm_is_not_an_experiment():
    log = pl.DataFrame({"variant": [*"abc"] * 100, "page": [*"xxy"] * 100, "click": [0, 1] * 150})
    assert read_arms(log).names == [*"abc"]


def test_experiments_are_recognized_by_their_values(write_file):
    rows = BALANCED.replace("x", "checkout_test").replace("y", "Exp 2")
    with pytest.raises(InputError, match='2 experiments in "layer"'):
        read_arms(write_file(f"layer,variant,visitors,conversions\n{rows}"))


def create_layered_log(shares, rates):
    """Each user has a row in both layers. `shares` are of "b", and `rates` by layer and arm."""
    random, layers = np.random.default_rng(0), np.arange(6000) % 2
    arms = (random.random(6000) < np.array(shares)[layers]).astype(int)
    columns = {"layer": np.array([*"xy"])[layers], "variant": np.array([*"ab"])[arms]}
    clicks = random.random(6000) < np.array(rates)[layers, arms]
    return pl.DataFrame(columns | {"click": clicks, "user_id": np.arange(6000) // 2})


@pytest.mark.parametrize("read", [read_arms, read_event_log])
def test_experiments_of_a_log_are_recognized_by_the_arms_of_their_users(read):
    log = create_layered_log((0.5, 0.5), [(0.1, 0.1)] * 2)
    with pytest.raises(InputError, match='users change their arm only with "layer"'):
        read(log)
    read(log.with_columns(pl.col("layer").shuffle(0)))


def test_log_whose_leader_loses_within_each_label_is_not_pooled():
    log = create_layered_log((0.1, 0.9), [(0.4, 0.5), (0.05, 0.15)]).drop("user_id")
    with pytest.raises(InputError, match='"a" leads overall but not within each "layer"'):
        read_arms(log)
    assert read_arms(log, where={"layer": "*"}).trials.sum() == len(log)


@pytest.mark.parametrize("is_log", [False, True])
def test_pooling_is_noted_and_warns_only_if_the_best_arm_differs(is_log, recwarn):
    for last_rate, warning_count in ((0.2, 0), (0.04, 1)):
        data = create_layered_log((0.5, 0.5), [(0.1, 0.3), (0.15, last_rate)]).drop("user_id")
        if not is_log:
            data = data.group_by("layer", "variant").agg(visitors=pl.len(), clicks=pl.sum("click"))
        assert any('"layer" as segments' in note for note in read_table(data, repeats="add").notes)
        assert read_arms(data, repeats="add").trials.sum() == 6000
        assert len(recwarn) == warning_count
