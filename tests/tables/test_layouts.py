"""Layouts other than one table with a column of arms."""

import zipfile

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyarm.core.errors import InputError
from steadyarm.tables import read_arms, read_event_log


@pytest.mark.parametrize("names", [("Ad 1", "Ad 2"), ("A", "B"), ("control", "treatment")])
def test_column_per_arm(write_file, get_counts, names):
    path = write_file(f"id,{','.join(names)}\n1,1,0\n2,0,0\n3,1,\n")
    assert get_counts(read_arms(path)) == {names[0]: (3, 2), names[1]: (2, 0)}


def test_other_names_per_column_require_the_option(write_file, get_counts):
    path = write_file("red,blue\n1,0\n0,0\n")
    with pytest.raises(InputError, match="--arm columns"):
        read_arms(path)
    assert get_counts(read_arms(path, arm="columns")) == {"red": (2, 1), "blue": (2, 0)}


@pytest.mark.parametrize(
    "header", ["x_views,x_clicks,y_views,y_clicks", "views x,clicks x,views y,clicks y"]
)
def test_counts_per_arm_in_columns(write_file, get_counts, header):
    path = write_file(f"day,{header}\n1,100,5,110,7\n2,90,4,80,5\n")
    assert get_counts(read_arms(path, arm="columns")) == {"x": (190, 9), "y": (190, 12)}


def test_file_per_arm(write_file, get_counts, tmp_path):
    paths = [
        write_file("converted\n1\n0\n0\n", "old.csv"),
        write_file("Converted\n1\n1\n", "new.csv"),
    ]
    expected = {"old": (3, 1), "new": (2, 2)}
    assert get_counts(read_arms(paths)) == get_counts(read_arms(tmp_path)) == expected
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        for path in paths:
            archive.write(path, f"test/{path.name}")
        archive.writestr("__MACOSX/test/._old.csv", b"\0")
    assert get_counts(read_arms(tmp_path / "both.zip")) == expected
    with pytest.raises(InputError, match=r'^third.csv, row 3: "x"'):
        read_arms([*paths, write_file("converted\n1\nx\n", "third.csv")])
    with pytest.raises(InputError, match="same columns"):
        read_arms([*paths, write_file("clicked\n1\n0\n", "third.csv")])


def test_sheet_per_arm(tmp_path, get_counts):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Two versions")
        for name, clicks in (("old", 3), ("new", 5)):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["visitors", "clicks"])
            sheet.write_row(1, 0, [100, clicks])
    assert get_counts(read_arms(tmp_path / "a.xlsx")) == {"old": (100, 3), "new": (100, 5)}


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), min_size=1),
    st.booleans(),
    st.randoms(),
)
def test_row_per_view_or_click(visits, has_ids, random):
    visits = [*visits, ("a", True), ("a", False)]
    rows = [(index, arm, "page_view") for index, (arm, _) in enumerate(visits)]
    rows += [(index, arm, "click") for index, (arm, clicked) in enumerate(visits) if clicked]
    random.shuffle(rows)
    events = pl.DataFrame(rows, ["id", "group", "action"], orient="row")
    log = read_event_log(events if has_ids else events.drop("id"))
    assert sorted(log.scan().select("arm", "reward").collect().rows()) == sorted(visits)


EVENTS = (
    "time,user_id,variant,event\n1,u,a,view\n2,v,b,view\n3,u,a,view\n4,u,,click\n5,u,,click\n"
    "6,u,,click\n7,w,b,view\n8,v,b,purchase\n"
)


def test_reward_event_is_chosen_and_joined_by_id(write_file, get_counts):
    with pytest.raises(InputError, match=r'"click" and "purchase" .* --rewards'):
        read_arms(write_file(EVENTS))
    assert get_counts(read_arms(write_file(EVENTS), rewards="click")) == {"a": (1, 1), "b": (2, 0)}
    events = read_event_log(write_file(EVENTS), rewards="purchase").scan().collect()
    assert events["reward_time"].dt.second().to_list() == [None, 8, None, None]


def test_counts_per_event(write_file, get_counts):
    path = write_file(
        "Variant,Event name,Event count\na,view,900\na,click,30\nb,view,80\nb,click,4"
    )
    assert get_counts(read_arms(path)) == {"a": (900, 30), "b": (80, 4)}
