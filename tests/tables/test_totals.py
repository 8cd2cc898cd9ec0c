import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from steadyarm.core.errors import InputError
from steadyarm.tables import read_arms, read_table

HEADER = "ad,impressions,clicks\n"
ROWS = "a,1000,10\nb,1200,25\nc,900,31\n"
EXPECTED = {"a": (1000, 10), "b": (1200, 25), "c": (900, 31)}


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(50, 60), st.integers(0, 50)), min_size=2, max_size=6),
    st.sampled_from(["Total", "TOTAL:", "Gesamt", "All variants", "Spring total", " --", None]),
    st.integers(0, 6),
)
def test_total_is_skipped_at_any_position(counts, label, position):
    rows = [(f"ad {number}", *pair) for number, pair in enumerate(counts)]
    names = [row[0] for row in rows]
    assume(position <= len(rows))
    rows.insert(position, (label, *map(sum, zip(*counts, strict=True))))
    reading = read_table(pl.DataFrame(rows, ["ad", "impressions", "clicks"], orient="row"))
    assert reading.arms.names == names
    assert f"Skipped row {position + 1}: a total." in reading.notes


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS + "Total: Account,99000,700\nTotal - all experiments,0,0\nTotal,3100,66",
        HEADER + "a,1000,10\nb,1200,25\nX Total,2200,35\nc,900,31\nSubtotal,900,31\n,3100,66",
        "state,ad,n,clicks\non,a,1000,10\non,b,1200,25\non,c,900,31\nTotal: Search, --,5000,90",
        "day,ad,n,clicks\n1,a,400,4\n1,b,1200,25\n2,a,600,6\n2,c,900,31\nTotal,a,1000,10\n"
        "Total,b,1200,25\nTotal,c,900,31",
        "age,part,ad,n,clicks\nAll,Total,a,1000,10\nAll,Total,b,1200,25\nAll,Total,c,900,31\n"
        "All,Total,Total,3100,66",
    ],
)
def test_total_and_subtotal_layouts(write_file, get_counts, text):
    assert get_counts(read_arms(write_file(text))) == EXPECTED


@pytest.mark.parametrize(
    "arm", ["Total Care,9000,70", "Colgate Total,3100,65", "Total,1100,12", "All new,500,3"]
)
def test_arm_named_like_a_total_is_kept(write_file, arm):
    assert read_arms(write_file(HEADER + ROWS + arm)).names == ["a", "b", "c", arm.split(",")[0]]


def test_arm_named_like_a_total_counts_towards_the_total(write_file):
    path = write_file(HEADER + "Total Care,500,4\n" + ROWS + "Total,3600,70")
    assert read_arms(path).names == ["Total Care", "a", "b", "c"]


def test_equal_arms_are_not_totals_of_each_other(write_file):
    assert len(read_arms(write_file(HEADER + "a,100,5\nb,100,5\nc,100,5\nd,100,5"))) == 4


@pytest.mark.parametrize(
    ("rows", "ambiguous"),
    [
        (ROWS + "Acme,3100,66", ["Acme"]),
        (ROWS + "Average,1033,22", ["Average"]),
        (ROWS + "Total,3000,66", ["Total"]),
        (ROWS + "Total: Recall,700,9", ["Total: Recall"]),
        ("X,2200,35\na,1000,10\nb,1200,25\nY,900,31\nc,900,31", ["X", "Y"]),
        ("a,1000,10\nb,1200,25\nX,2200,35\nc,900,31\nY,900,31", ["X", "Y"]),
    ],
)
def test_ambiguous_totals_require_the_totals_option(write_file, get_counts, rows, ambiguous):
    path = write_file(HEADER + rows)
    with pytest.raises(InputError, match=f'"{ambiguous[0]}".* --totals drop .* --totals keep'):
        read_arms(path)
    assert get_counts(read_arms(path, totals="drop")) == EXPECTED
    assert set(read_arms(path, totals="keep").names) == {*EXPECTED, *ambiguous}


@pytest.mark.parametrize("total", ["Total,3.7,40", "Total,,40", "Total,7.4,40", ",3.7,40"])
def test_total_below_means_is_skipped(write_file, total):
    path = write_file(f"arm,mean,count\na,4.1,20\nb,3.3,20\n{total}")
    assert read_arms(path, reward_range=(1, 5)).names == ["a", "b"]


def test_total_below_a_log_is_skipped(write_file):
    assert read_arms(write_file("arm,click\na,1\nb,1\na,0\nTotal,2")).names == ["a", "b"]
    assert read_arms(write_file("arm,click\na,1\nTotal,1\nTotal,0")).names == ["a", "Total"]


def test_coincidental_sum_in_one_row_of_an_arm_is_kept(write_file, get_counts):
    arms = read_arms(write_file(HEADER + "a,4,1\nb,6,1\nAll stars,10,2\nc,7,3\nAll stars,9,1"))
    assert get_counts(arms)["All stars"] == (19, 3)


def test_unnamed_total_with_blank_rewards_is_skipped(write_file, get_counts):
    assert get_counts(read_arms(write_file(HEADER + ",3100,\n" + ROWS))) == EXPECTED
