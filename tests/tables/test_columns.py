import polars as pl
import pytest

from steadyarm.core.errors import InputError
from steadyarm.tables import Role, open_table, read_arms, read_table

TWO_EXPERIMENTS = "test,arm,impressions,clicks\n007,a,100,1\n007,b,100,2\n8,a,150,3\n8,b,150,5\n"


@pytest.mark.parametrize(
    "header",
    [
        "Ad Set Name,Impr.,Link_Clicks",
        "CAMPAIGN,visitors,Conversions",
        "variant,n,interactions",
        "arm,Total visitors,num_clicks",
    ],
)
def test_columns_are_detected_by_name(write_file, get_counts, header):
    assert get_counts(read_arms(write_file(f"{header}\na,10,2\n"))) == {"a": (10, 2)}


def test_options_override_detection_and_notes_list_the_columns(write_file, get_counts):
    path = write_file("Ad,Impr.,Clicks,Conversions\na,100,20,3\n")
    assert read_table(path).notes == [
        'Read arms from "Ad", trials from "Impr." and rewards from "Clicks".',
        'Ignored "Conversions"; override with --rewards.',
    ]
    assert get_counts(read_arms(path, trials="clicks", rewards="conversions")) == {"a": (20, 3)}


def test_given_names_locate_the_header(write_file, get_counts):
    path = write_file("Campaign,Frühling\nAnzeige,Gezeigt,Klicks\na,10,2\n")
    arms = read_arms(path, arm="Anzeige", trials="Gezeigt", rewards="Klicks")
    assert get_counts(arms) == {"a": (10, 2)}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("campaign,ad,n,clicks\nx,a,9,2\ny,b,9,2", {}, '"campaign" and "ad" .* --arm'),
        ("arm,users,sessions,clicks\na,9,12,2\nb,9,11,2", {}, '"users" and "sessions" .* --trials'),
        ("arm,users,clicks,conversions\na,9,3,2", {}, '"clicks" and "conversions" .* --rewards'),
        ("arm,n,clicks,clicks\na,9,3,2", {"rewards": "clicks"}, '"clicks #1" and "clicks #2"'),
        ("who,n,clicks\na,9,3", {}, '--arm; the columns are "who", "n", "clicks"'),
        ("arm,n,taps\na,9,3", {}, "--rewards; the columns are"),
        ("arm,n,clicks\na,9,3", {"rewards": "clcks"}, 'Did you mean "clicks"'),
        ("arm,n,clicks\na,9,3", {"trials": "clicks"}, "is used twice"),
        ("arm,n,clicks\na,9,3", {"rewards": "clicks", "mean": "n"}, "not both"),
        ("arm,n,clicks\na,9,3", {"arm": 0}, "arm must be a string"),
        ("arm,n,clicks\na,9,3", {"where": "a=b"}, "where must map"),
        ("arm,n,clicks\na,9,3", {"reward_range": (1, 2, 3)}, "two numbers"),
        ("arm,n,clicks\na,9,3", {"sheet": "x"}, "no sheets"),
        ("arm,stars\na,3\na,4", {"mean": "stars"}, "--trials; the columns are"),
    ],
)
def test_invalid_or_ambiguous_columns_are_rejected(write_file, text, options, message):
    with pytest.raises(InputError, match=message):
        read_arms(write_file(text), **options)


def test_constant_column_loses_a_tie_for_the_arm(write_file):
    path = write_file("campaign,ad,n,clicks\nx,a,9,2\nx,b,9,3\nTotal,,18,5\n")
    assert read_arms(path).names == ["a", "b"]


def test_duplicate_column_names(write_file):
    assert read_arms(write_file("ad,n,ad,clicks\na,9,a,2\nb,9,b,3\n"), arm="ad").names == ["a", "b"]
    assert read_arms(write_file("ad,n,ad,clicks\na,9,x,2\n"), arm="ad #2").names == ["x"]


def test_multiple_experiments_require_a_filter(write_file, get_counts):
    with pytest.raises(InputError, match=r'2 experiments in "test".* --where "test=007"'):
        read_arms(write_file(TWO_EXPERIMENTS))
    assert get_counts(read_arms(write_file(TWO_EXPERIMENTS), where={"test": "*"})) == {
        "a": (250, 4),
        "b": (250, 7),
    }
    assert read_arms(write_file(TWO_EXPERIMENTS), arm="test").names == ["007", "8"]


def test_where_compares_text(write_file, get_counts):
    assert get_counts(read_arms(write_file(TWO_EXPERIMENTS), where={"Test": 8, "arm": "b"})) == {
        "b": (150, 5)
    }
    with pytest.raises(InputError, match=r'Unknown test "07". Did you mean "007"'):
        read_arms(write_file(TWO_EXPERIMENTS), where={"test": "07"})


@pytest.mark.parametrize(
    ("cells", "value"),
    [([1, 2], "1"), ([1.0, 2.0], "1"), ([True, False], "True"), (["TRUE", "no"], True)],
)
def test_where_on_typed_columns(cells, value):
    frame = pl.DataFrame({"x": cells, "arm": ["a", "b"], "n": 9, "clicks": 2})
    assert read_arms(frame, where={"x": value}).names == ["a"]


def test_arm_count_over_the_limit_is_rejected():
    log = pl.select(arm=pl.int_range(100_001), reward=1)
    with pytest.raises(InputError, match="more than 100,000 arms"):
        read_arms(log)


def test_open_table_reads_custom_roles(write_file):
    bidder, value = Role("advertiser", ("advertiser",)), Role("value", ("value, bid",))
    path = write_file("Bids\nAdvertiser;Bid\n007;1,50 €\n\nb; --\n")
    table = open_table(path, [bidder, value])
    rows = table.read(
        names={"advertiser": table.require(bidder)}, numbers={"bid": table.require(value)}
    )
    assert rows.select("row", "advertiser", "bid").rows() == [(3, "007", 1.5), (5, "b", None)]
    assert table.find_column(Role("context", ("context",))) is None


@pytest.mark.parametrize(
    "header",
    [
        "assigned_variant,visitor_count,conversion_count",
        "experimentalGroup,Exposed users,Converted users",
        "Email subject,Emails delivered,Unique link clicks",
        "Session campaign,Sessions,Key events",
        "Campaign Name,# of Impressions,# of Website Clicks",
    ],
)
def test_columns_are_detected_by_their_words(write_file, get_counts, header):
    assert get_counts(read_arms(write_file(f"{header}\na,10,2\n"))) == {"a": (10, 2)}


@pytest.mark.parametrize(
    "name",
    [
        *["Cost per click", "Cost / conversion", "clicked_at", "Invalid clicks", "Clicks (%)"],
        *["unsubscribe clicks", "spam_clicks", "Clicks (opt-out)", "Refunded orders"],
    ],
)
def test_words_that_change_the_measure_prevent_a_match(write_file, name):
    with pytest.raises(InputError, match="--rewards"):
        read_arms(write_file(f"ad,impressions,{name}\na,10,2\n"))


@pytest.mark.parametrize("options", [{}, {"rewards": "2026"}])
def test_column_may_be_named_like_a_number(write_file, get_counts, options):
    path = write_file("arm,click,2026\na,1,1\na,0,0\n")
    assert get_counts(read_arms(path, **options)) == {"a": (2, 1)}


def test_cell_that_equals_a_position_is_not_a_column_name(write_file, get_counts):
    path = write_file("x,3,1\nx,4,0\n")
    assert get_counts(read_arms(path, arm="1", rewards="3")) == {"x": (2, 1)}


def test_first_row_of_text_is_data_if_its_cells_recur(write_file, get_counts):
    path = write_file("u1,x,t\nu2,x,f\nu3,y,\nu4,y,f\n")
    assert get_counts(read_arms(path, arm="2", rewards="3")) == {"x": (2, 1), "y": (1, 0)}


def test_attribute_of_a_visitor_is_not_a_trial_count(write_file, get_counts):
    path = write_file("ab_group,site_visits,ad_clicked\na,7,t\na,3,f\nb,4,f\n")
    assert get_counts(read_arms(path)) == {"a": (2, 1), "b": (1, 0)}


@pytest.mark.parametrize(("trials", "expected"), [("Total Recipients", 20), ("Impressions", 70)])
def test_unique_clicks_are_counted_among_people(write_file, get_counts, trials, expected):
    path = write_file(f"Subject,{trials},Total Clicks,Unique Clicks\na,500,70,20\n")
    assert get_counts(read_arms(path)) == {"a": (500, expected)}


@pytest.mark.parametrize("title", ["", "# exported by hand, on Monday\n", "Visits\n\n"])
@pytest.mark.parametrize("arm", ["3", "variant"])
def test_table_without_a_header_is_read_by_position(write_file, get_counts, title, arm):
    path = write_file(f"{title}21,{arm},1\n22,4,0\n23,{arm},0\n")
    with pytest.raises(InputError, match='"column 1", "column 2", "column 3"'):
        read_arms(path)
    assert get_counts(read_arms(path, arm="column 2", rewards="3")) == {arm: (2, 1), "4": (1, 0)}
