import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyarm.arms import Bernoulli, Empirical
from steadyarm.core.errors import InputError
from steadyarm.tables import read_arms, read_table

LIVE_LOG = """id,time,arm,probability,reward,status
1,10.5,b,0.5,,revoked
2,11.5,a,0.5,1.0,counted
3,12.5,b,0.5,0.0,counted
4,13.5,a,0.5,0.0,counted
5,14.5,a,0.5,,pending
6,15.5,c,0.1,,pending
"""


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_decisions_without_a_reward_are_skipped(write_file, get_counts, name):
    path = write_file(LIVE_LOG, name)
    if path.suffix == ".parquet":
        pl.read_csv(LIVE_LOG.encode()).write_parquet(path)
    reading = read_table(path)
    assert isinstance(reading.arms, Bernoulli)
    assert list(get_counts(reading.arms).items()) == [("b", (1, 0)), ("a", (2, 1))]
    assert reading.notes[1].startswith('Skipped 3 rows with a blank "reward"')
    assert reading.notes[2] == 'Skipped "c": no trials.'


def test_rating_log_gives_empirical_arms(write_file):
    arms = read_arms(write_file("item,rating\nx,4\ny,2\nx,4.0\nx,1\ny,3\n"), reward_range=(1, 5))
    assert (type(arms), arms.low, arms.high) == (Empirical, 1, 5)
    assert (arms.names, arms.trials.tolist(), arms.means.tolist()) == (["x", "y"], [3, 2], [3, 2.5])


def test_fractional_rewards_need_no_range(write_file):
    arms = read_arms(write_file("arm,reward\na,0.25\na,0.75\n"))
    assert (type(arms), arms.low, arms.high, arms.means[0]) == (Empirical, 0, 1, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arm,rating\na,1\na,4\n", "row 3: 4 .* --range"),
        ("arm,shown,clicks\na,100,7\na,90,5\n", "row 2: 7 .* --trials"),
        ("arm,shown,clicks\na,100,1\nb,90,0\n", "each arm has a single row"),
        ("arm,click\na,1\na,\nb,1\nb,1\n", "either blank or 1"),
        ("arm,click\na,\na,\n", '"click" is empty'),
    ],
)
def test_ambiguous_logs_are_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_arms(write_file(text))


def test_nan_is_rejected():
    with pytest.raises(InputError, match='row 2: "nan" in "reward" is not a number'):
        read_arms(pl.DataFrame({"arm": ["a", "a"], "reward": [1.0, float("nan")]}))


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.text("a0,;\t\n\"' é", max_size=5), st.booleans()), min_size=1),
    st.sampled_from(",;\t"),
)
def test_names_round_trip_with_any_separator(tmp_path_factory, events, separator):
    events = [(f"<{name}>", clicked) for name, clicked in events] * 2
    path = tmp_path_factory.mktemp("log") / "log.csv"
    pl.DataFrame(events, ["arm", "clicked"], orient="row").write_csv(path, separator=separator)
    outcomes = {}
    for name, clicked in events:
        outcomes.setdefault(name, []).append(clicked)

    arms = read_arms(path)
    assert arms.names == list(outcomes)
    assert arms.means.tolist() == pytest.approx(
        [sum(clicks) / len(clicks) for clicks in outcomes.values()]
    )


def test_booleans_are_read_as_databases_write_them(write_file, get_counts):
    path = write_file("arm,converted\na,t\na,f\na,\\N\nb,T\nb,NULL\nb,b'0'\n")
    assert get_counts(read_arms(path)) == {"a": (2, 1), "b": (2, 1)}


@pytest.mark.parametrize(("good", "bad"), [(-1, 0), (0, 1)])
def test_lower_costs_are_better(write_file, good, bad):
    path = write_file(f"action,cost\nx,{bad}\nx,{good}\ny,{good}\ny,{good}\n")
    assert read_arms(path).means.tolist() == [0.5, 1]
    assert read_arms(path, better="higher", reward_range=(good, bad)).ranking == [0, 1]


USER_LOG = (
    "user_id,variant,time,converted\n1,a,10,0\n2,a,11,0\n3,b,12,0\n3,b,13,1\n3,b,14,1\n"
    "4,b,15,0\n5,b,17,1\n5,a,16,0\n,a,18,1\n,a,19,1\n"
)


def test_repeated_users_count_once_in_their_first_arm(write_file, get_counts):
    reading = read_table(write_file(USER_LOG))
    assert get_counts(reading.arms) == {"a": (5, 2), "b": (2, 1)}
    assert "7 users, of whom 1 saw several arms" in reading.notes[-1]
    assert "unit of analysis is the user" in reading.notes[-1]
    assert get_counts(read_arms(pl.read_csv(USER_LOG.encode()))) == get_counts(reading.arms)
    assert get_counts(read_arms(write_file(USER_LOG), unit="visit")) == {"a": (5, 2), "b": (5, 3)}


def test_arms_assigned_per_visit_are_counted_by_visit(write_file, get_counts):
    path = write_file("user,item,click\n1,a,0\n1,b,1\n2,b,0\n2,a,0\n2,a,1\n")
    reading = read_table(path)
    assert get_counts(reading.arms) == {"a": (3, 1), "b": (2, 1)}
    assert "unit of analysis is the visit" in reading.notes[-1]
    assert get_counts(read_arms(path, unit="user")) == {"a": (1, 0), "b": (1, 0)}


def test_unit_option_requires_user_ids(write_file, get_counts):
    path = write_file("Kunde,arm,click\n1,a,0\n1,a,1\n2,a,0\n")
    with pytest.raises(InputError, match="--user"):
        read_arms(path, unit="user")
    assert get_counts(read_arms(path, user="Kunde")) == {"a": (2, 1)}
