"""Files in the forms that analytics tools and databases write."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

from steadyarm.core.errors import InputError
from steadyarm.tables import read_arms, read_event_log, read_table

EXPECTED = {"A": (1000, 50), "B": (1200, 84)}
SEGMENTS = (
    "variant,device,visitors,conversions\nA,ios,600,20\nA,web,400,30\nB,ios,500,44\nB,web,700,40\n"
)
NOON = datetime(2026, 3, 14, 12, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "variant,users,key events\n,2100,134,Grand total\nA,1000,50\nB,1200,84\n",
        "| variant | users | clicks |\n|:--|--:|--:|\n| A | 1000 | 50 |\n| B | 1200 | 84 |\n",
        "variant,count(*),SUM(clicked)\nA,1000,50\nB,1200,84\n",
        "Row Labels,Sum of Impressions,Sum of Clicks\nA,1000,50\nB,1200,84\nGrand Total,2200,134\n",
        f"{SEGMENTS}A,All Users,1000,50\nB,All Users,1200,84\n",
        f"{SEGMENTS}A,NULL,1000,50\nB,NULL,1200,84\nNULL,NULL,2200,134\n",
        f"{SEGMENTS}A,,1000,50\nB,,1200,84\n,ios,1100,64\n,web,1100,70\n,,2200,134\n",
    ],
    ids=["analytics", "markdown", "sql", "pivot", "all users", "rollup", "cube"],
)
def test_table_of_counts(write_file, get_counts, text):
    assert get_counts(read_arms(write_file(text))) == EXPECTED


@pytest.mark.parametrize("label", ["", "All products"])
def test_segment_that_is_no_total_is_summed(write_file, get_counts, label):
    arms = read_arms(write_file(f"{SEGMENTS}A,{label},300,31\nB,{label},200,45\n"))
    assert get_counts(arms) == {"A": (1300, 81), "B": (1400, 129)}


def test_overlapping_segments_are_rejected(write_file, get_counts):
    path = write_file(f"{SEGMENTS}A,All Users,900,45\nB,All Users,1100,80\n")
    with pytest.raises(InputError, match=r'row 6: .* --where "device=All Users"'):
        read_arms(path)
    assert get_counts(read_arms(path, where={"device": "All Users"}))["A"] == (900, 45)
    assert get_counts(read_arms(path, totals="keep", repeats="add"))["A"] == (1900, 95)


def test_json_array(write_file, get_counts):
    records = [{"variant": arm, "users": n, "clicks": k} for arm, (n, k) in EXPECTED.items()]
    text = json.dumps(records, indent=2)
    assert get_counts(read_arms(write_file(text, "a.json"))) == EXPECTED
    with pytest.raises(InputError, match="not one complete JSON array"):
        read_arms(write_file(text[:-9], "b.json"))


def test_sessions_of_one_user_are_an_attribute(write_file, get_counts):
    path = write_file("user_id,variant,sessions,converted\n1,A,4,1\n2,A,9,0\n3,B,2,0\n4,B,1,0\n")
    assert get_counts(read_arms(path)) == {"A": (2, 1), "B": (2, 0)}


@pytest.mark.parametrize("read", [read_table, read_event_log])
def test_integer_and_float_spellings_of_an_arm_are_noted(write_file, read):
    notes = read(write_file("arm,click\n1,0\n1,1\n1.0,0\n10,1\n")).notes
    assert 'Kept "1" and "1.0" as separate arms with similar names.' in notes


def test_unknown_events_name_the_options(write_file, get_counts):
    path = write_file("user_id,variant,event\n1,A,saw\n1,A,paid\n2,A,saw\n3,B,saw\n")
    with pytest.raises(InputError, match='two values of "event" with --trials and --rewards'):
        read_arms(path)
    assert get_counts(read_arms(path, trials="saw", rewards="paid")) == {"A": (2, 1), "B": (1, 0)}


@pytest.mark.parametrize(
    "columns",
    [
        {"time": 20260314123000},
        {"time": "14/Mar/2026:13:30:00 +0100"},
        {"time": "Sat Mar 14 2026 13:30:00 GMT+0100 (Central European Standard Time)"},
        {"time": "2026/03/14 7:30:00 AM GMT-5"},
        {"time": "2026/03/14 6:00:00 PM GMT+5:30"},
        {"date": "2026-03-14", "time": "12:30:00"},
        {"Date": "3/14/2026", "Time": "12:30 PM"},
        {"date": NOON.date(), "time": NOON.time()},
    ],
    ids=str,
)
def test_times(columns):
    log = read_event_log(pl.DataFrame({"arm": ["a", "b"], "click": 1, **columns}))
    assert log.scan().collect()["time"].to_list() == [NOON, NOON]


@pytest.mark.parametrize("blank", ["NULL", "\\N", "0000-00-00 00:00:00"])
@pytest.mark.parametrize("blank_count", [5, 300])
def test_reward_times_among_database_nulls(blank, blank_count):
    times = [blank] * blank_count + ["2026-03-14 12:30:00"]
    frame = pl.DataFrame({"arm": "a", "converted": [0] * blank_count + [1], "converted_at": times})
    reward_times = read_event_log(frame).scan().collect()["reward_time"]
    assert reward_times.to_list() == [None] * blank_count + [NOON]


@pytest.mark.parametrize(
    ("user_ids", "expected"), [([None, "NULL", "u"], "anonymous_id"), (["u", "v", "w"], "user_id")]
)
def test_source_is_the_id_that_covers_the_rows(user_ids, expected):
    columns = {"user_id": user_ids, "anonymous_id": ["x", "y", "z"], "arm": "a", "click": 1}
    assert read_event_log(pl.DataFrame(columns)).columns["source"] == expected


@pytest.mark.parametrize("read", [read_arms, read_event_log])
def test_export_with_open_windows(write_file, read):
    header = "id,time,arm,probability,reward,status,fingerprint\n"
    rows = "x,2026-03-14,a,0.5,,pending,\ny,2026-03-14,b,0.5,,held,\n"
    with pytest.raises(InputError, match="windows are still open"):
        read(write_file(header + rows))
