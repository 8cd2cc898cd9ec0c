import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from steadyarm.core.errors import InputError
from steadyarm.tables import NotEventLogError, read_arms, read_event_log

NOON = datetime(2026, 3, 4, 12, 30, tzinfo=UTC)


def read_times(cells, **options):
    frame = pl.DataFrame({"time": cells, "arm": "a", "reward": 1})
    return read_event_log(frame, **options).scan().collect()["time"].to_list()


def test_columns_are_found_and_parsed(write_file):
    path = write_file(
        "id;Timestamp;visitor_id;variant;clicked;pscore;device\n"
        "1;2026-03-04 12:30;007; a ;no;0,25;ios\n\n2;;;b;;75%;\n3;;;;no;1;\n"
    )
    log = read_event_log(path)
    assert log.scan().collect().to_dict(as_series=False) == {
        "row": [2, 4],
        "arm": ["a", "b"],
        "reward": [0, None],
        "time": [NOON, None],
        "source": ["007", None],
        "propensity": [0.25, 0.75],
        "context.device": ["ios", None],
    }
    assert (log.arms, log.context_columns) == (["a", "b"], ["context.device"])
    assert log.columns["source"] == "visitor_id"


def test_columns_can_be_named_and_ratings_need_no_range():
    frame = pd.DataFrame({"u": [1, 2], "v": [3, 3], "w": [-10, 4], "x": NOON, "y": 0.5, "z": 9})
    names = {"source": "u", "arm": "v", "rewards": "w", "time": "x", "propensity": "y"}
    log = read_event_log(frame, **names, context=[])
    assert log.scan().collect().row(0) == (1, "3", -10, NOON, "1", 0.5)
    with pytest.raises(InputError, match=r"row 1: -10 .* --range"):
        read_event_log(frame, **names, reward_range=(1, 5))


def test_table_of_counts_is_not_a_log(write_file):
    with pytest.raises(NotEventLogError, match="--trials rows"):
        read_event_log(write_file("arm,impressions,clicks\na,100,1\nb,90,0\n"))


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-04T12:30:00Z",
        "2026-03-04 14:30:00.000+02:00",
        "2026-03-04T07:30:00-0500",
        "2026-03-04 12:30:00 UTC",
        "2026/03/04 12:30",
        "04.03.2026 12:30",
        "Mar 4, 2026 12:30 PM",
        "1772627400",
        1772627400_000,
        1772627400_000_000_000,
        46085.520833333336,
        NOON,
        NOON.replace(tzinfo=None),
    ],
)
def test_time_formats(cell):
    assert read_times([cell]) == [NOON]


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(
            st.integers(-(10**8), 10**8),
            st.sampled_from(["%FT%TZ", "%F %T", "%F %T%z", "%d/%m/%Y %T", "%d/%m/%y %T"]),
        ),
        min_size=1,
    )
)
def test_mixed_time_formats_round_trip(items):
    times = [NOON + timedelta(seconds=offset) for offset, _ in items]
    texts = [time.strftime(pattern) for time, (_, pattern) in zip(times, items, strict=True)]
    assert read_times(texts, date_order="dmy") == times


def test_ambiguous_day_and_month_require_the_option():
    with pytest.raises(InputError, match=r'row 1: "03/04/2026 12:30" .* --date-order'):
        read_times(["03/04/2026 12:30"])
    assert read_times(["03/04/2026 12:30"], date_order="mdy") == [NOON]
    assert read_times(["3/4/2026 12:30"] * 300 + ["3/13/2026 0:00"])[0] == NOON
    assert read_times(["4/3/2026 12:30", "13/3/2026 0:00"])[0] == NOON


def test_spreadsheet_dates(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"remove_timezone": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["time", "arm", "reward"])
        sheet.write_row(1, 1, [7, True])
        sheet.write_datetime(1, 0, NOON, book.add_format({"num_format": "dd/mm/yyyy hh:mm"}))
    assert read_event_log(tmp_path / "a.xlsx").scan().collect().rows() == [(2, "7", 1, NOON)]


@pytest.mark.parametrize(
    ("column", "valid", "invalid"),
    [
        ("time", "2026-03-04", "2026-02-30"),
        ("propensity", "0.5", "1.5"),
        ("available_arms", "[]", "a"),
    ],
)
def test_invalid_cell_is_reported_with_its_row(column, valid, invalid):
    frame = pl.DataFrame({"arm": "a", "reward": 1, column: [valid, valid, invalid, valid]})
    with pytest.raises(InputError, match=f'row 3: "{invalid}" in "{column}" .*\\.$'):
        read_event_log(frame).scan().collect()


def test_dsjson(write_file, get_counts):
    def format_decision(cost, ranking, **extra):
        context = {"User": {"id": "u", "os": "ios"}, "_multi": [{"_tag": "tea"}, {"_tag": "soup"}]}
        labels = {"_label_cost": cost, "_label_probability": 0.8, "_label_Action": ranking[0]}
        time = "2026-03-04T12:30:00.0000000Z"
        return json.dumps(labels | {"Timestamp": time, "a": ranking, "c": context} | extra) + "\n"

    text = format_decision(-1, [2, 1]) + format_decision(0, [1, 2]) + format_decision(0, [2, 1])
    path = write_file(text + format_decision(0, [2, 1], _skipLearn=True), "log.json")
    assert read_event_log(path).scan().collect().row(0) == (
        (1, "soup", 1, NOON, "u", 0.8, ["soup", "tea"], "ios")
    )
    assert not np.signbit(read_arms(path).means).any()
    assert get_counts(read_arms(path)) == {"soup": (2, 1), "tea": (1, 0)}
    assert read_arms(write_file(text.replace("_tag", "x"), "log.dsjson")).names == ["2", "1"]
    unranked = write_file(text.replace("[2, 1]", "[1, 2]").replace("_tag", "Id"), "log.dsjson")
    assert get_counts(read_arms(unranked)) == {"soup": (2, 1), "tea": (1, 0)}


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("column_count", [7, 11])
def test_own_export_is_read_by_visit_with_exact_names(tmp_path, get_counts, suffix, column_count):
    names = ["blue", "blue ", "Total", "NA", "01", "-10%", "'=1", "'q", "-", "#N/A", "$multiple"]
    names += ["\ttab", "a\r\nb", "e\u0301", "\\N", "arm"]
    export = pl.DataFrame({"id": "x", "time": NOON, "arm": [*names, "blue"], "probability": 0.5})
    export = export.with_columns(
        reward=pl.Series([1.0] * len(names) + [None]),
        status=pl.lit("counted"),
        fingerprint=pl.lit("00ff"),
        recorded_reward=0.0,
        reward_time=NOON,
        weight=1.0,
        available_arms=pl.lit(json.dumps(names)),
    )[:, :column_count]
    path = tmp_path / f"log{suffix}"
    if suffix == ".csv":
        escaped = pl.col("arm").str.replace(r"^('*(\s*[=+\-@]|[\t\r]))", "'${1}")
        export.with_columns(escaped).write_csv(path)
    else:
        export.write_parquet(path)
    assert list(get_counts(read_arms(path)).items()) == [(name, (1, 1)) for name in names]
    events = read_event_log(path).scan().collect()
    assert events["arm"].to_list() == [*names, "blue"]
    expected = (
        "blue",
        1,
        NOON,
        *[NOON] * (column_count > 7),
        "00ff",
        0.5,
        *[names] * (column_count > 7),
    )
    assert events.row(0)[1:] == expected


@pytest.mark.parametrize("format_name", ["csv", "ndjson", "parquet", "excel"])
def test_context_has_the_same_types_in_every_format(tmp_path, format_name):
    late = pl.int_range(300) == 299
    context = pl.select(
        mobile=late,
        age=pl.when(late).then(41).cast(pl.Int64),
        height=pl.when(late).then(1 / 3).otherwise(2.0),
        zip=pl.when(late).then(pl.lit("007")).otherwise(pl.lit("12")),
        size=pl.when(late).then(pl.lit("XL")).otherwise(pl.lit("38")),
        gender=pl.lit("f"),
        last_visit=NOON,
        **{} if format_name == "excel" else {"born": NOON.date()},
    )
    frame = context.with_columns(pl.col("last_visit").dt.replace_time_zone(None))
    path = tmp_path / f"log.{format_name.replace('excel', 'xlsx')}"
    getattr(frame.with_columns(arm=pl.lit("a"), click=1), f"write_{format_name}")(path)
    events = read_event_log(path).scan().collect()[:, 3:]
    assert_frame_equal(events, context.select(pl.all().name.prefix("context.")), rel_tol=1e-14)


def test_repeated_header_and_missing_values_do_not_make_context_text(write_file):
    path = write_file("arm,click,mobile\na,1,false\nb,0,N/A\n" * 2)
    assert read_event_log(path).scan().collect()["context.mobile"].to_list() == [False, None] * 2


@pytest.mark.parametrize("last_rows", ["", "arm,click,pscore\nTotal,2,7\n"])
@pytest.mark.parametrize("name", ["b", "arm"])
def test_deferred_load_has_the_rows_of_a_scan(write_file, name, last_rows):
    text = f"arm,click,pscore\na,1,0.5\n,0,0.1\n{name},,1\n a,no,0.25\n$multiple,1,1\n"
    path = write_file(text + last_rows)
    log = read_event_log(path, deferred=True)
    rows = log.load(log.get_fields(["propensity"])).rows()
    assert (log.arms, rows) == (["a", name], [(2, 0, 1, 0.5), (4, 1, None, 1), (5, 0, 0, 0.25)])
    scanned = read_event_log(path).scan().collect().rows()
    assert scanned == [(row, log.arms[arm], *rest) for row, arm, *rest in rows]


@pytest.mark.parametrize(
    ("row", "message"),
    [("a,1,2", "not a probability"), ("a,x,1", "not a number"), ("a,1,1,1", "more cells")],
)
def test_deferred_load_checks_every_row(write_file, row, message):
    log = read_event_log(write_file(f"arm,click,pscore\na,0,1\n{row}\n"), deferred=True)
    with pytest.raises(InputError, match=f"row 3: .*{message}"):
        log.load(log.get_fields(["propensity"]))


@pytest.mark.parametrize(("cell", "reward"), [("1", 1), ("NULL", None), ("yes", 1), ("300", 300)])
def test_reward_after_many_small_integers_is_loaded(write_file, cell, reward):
    log = read_event_log(write_file("arm,click\n" + "a,0\n" * 300 + f"arm,{cell}\n"), deferred=True)
    assert log.load({})["reward"][-1] == log.scan().collect()["reward"][-1] == reward
