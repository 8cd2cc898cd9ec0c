import json

import numpy as np
import pytest
from checks import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

import steadyarm as sa
from steadyarm.auction import read_market

EXAMPLE = ROOT / "examples" / "advertisers.csv"
QUICK_OPTIONS = ["--horizon", "5000", "--runs", "2"]


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "ads.csv"

    def read_market_text(text, **options):
        path.write_text(text, encoding="utf-8")
        return read_market(path, **options).market

    return read_market_text


def test_the_example_is_read_with_its_contexts():
    market = read_market(EXAMPLE).market
    assert market.contexts == ["sport", "travel", "cooking"]
    assert market.values.tolist() == [1.2, 2.0, 0.8, 3.0]
    assert market.shares == pytest.approx([0.4, 0.35, 0.25])
    assert market.click_rates[:, 0] == pytest.approx([0.06, 0.035, 0.02])


def test_an_export_with_counts_commas_and_a_total_is_read(read_text):
    market = read_text(
        "Ads\n\nCampaign;Max. CPC;Impr.;Clicks\nA;1,50 €;2000;50\nB;0,25 €;400;4\nTotal;;2400;54\n"
    )
    assert (market.names, market.values.tolist()) == (["A", "B"], [1.5, 0.25])
    assert market.click_rates.tolist() == [[0.025, 0.01]]


@settings(max_examples=10)
@given(st.permutations(range(6)), st.lists(st.integers(0, 100), min_size=6, max_size=6))
def test_row_order_does_not_matter(read_text, order, percents):
    rows = [f"ad{n % 3},c{n // 3},{n % 3 + 1},{percents[n]}%" for n in order]
    market = read_text("\n".join(["advertiser,context,value,ctr", *rows]))
    for n in order:
        column = market.names.index(f"ad{n % 3}")
        rate = market.click_rates[market.contexts.index(f"c{n // 3}"), column]
        assert (market.values[column], rate) == (n % 3 + 1, pytest.approx(percents[n] / 100))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ad,value,ctr\na,1,0.1\nb,1,2.5", 'row 3: "ctr" is 2.5.*percentage'),
        ("ad,value,ctr\na,-1,0.1", 'row 2: "value" is -1'),
        ("ad,value,ctr\na,1,0.1\nb,1,", 'row 3: "ctr" is empty'),
        ("ad,value,ctr\na,1,0.1\nb,,0.1", 'row 3: "b" has no "value"'),
        ("ad,value,ctr\na,1,0.1\na,1,0.2", 'row 3: "a" is duplicated'),
        ("ad,value,clicks,impressions\na,1,10,8", "row 2: 10 clicks in 8 impressions"),
        ("ad,value,clicks,impressions\na,1,0,0", "row 2: 0 clicks in 0 impressions"),
        ("ad,context,value,ctr\na,x,1,0.1\na,y,2,0.1", "row 3.*one value"),
        ("ad,context,value,ctr\na,x,1,0.1\nb,y,2,0.1", '"b" has no row for "x"'),
        ("ad,ctr\na,0.1", "--value"),
    ],
)
def test_invalid_table_error_names_the_row(read_text, text, message):
    with pytest.raises(sa.InputError, match=message):
        read_text(text)


def test_json_has_a_row_for_each_mechanism_and_fraud(command):
    def run_command(*options):
        return json.loads(command("auction", EXAMPLE, *QUICK_OPTIONS, "--json", *options).out)

    rows = run_command("--no-search")["rows"]
    frauds = run_command("--mechanism", "calibrated", "--mechanism", "contextual")["best_frauds"]
    assert len({(row["mechanism"], row["max_identities"]) for row in frauds}) == len(frauds) == 4
    assert len({(row["mechanism"], row["fraud"]) for row in rows}) == len(rows) == 35
    for row in rows:
        assert (row["mean_spent"] > 0) == (row["fraud"] != "none")
        assert row["mean_revenue"] == pytest.approx(np.sum([a["paid"] for a in row["advertisers"]]))


def test_the_report_does_not_claim_truthfulness_for_a_visible_context(command):
    arguments = ["--visible-context", "--mechanism", "contextual", "--attack", "flood"]
    arguments.append("--no-search")
    result = command("auction", EXAMPLE, *QUICK_OPTIONS, *arguments)
    assert "contextual is not truthful. Bidders see the context" in result.out
    assert "nearly" not in result.out


def test_a_reading_is_accepted_as_a_market():
    comparison = sa.auction.compare(read_market(EXAMPLE), 500, mechanisms=["ucb"], runs=2)
    assert "most profitable fraud found" in str(comparison)


def test_owners_are_read_from_their_column(read_text):
    market = read_text("ad,owner,value,ctr\nx1,x,3,0.1\nx2,x,2,0.1\ny,,1,0.1")
    assert market.owners == ["x", "x", "y"]
    with pytest.raises(sa.InputError, match=r"row 3.*one owner"):
        read_text("ad,owner,context,value,ctr\na,x,c,1,0.1\na,y,d,1,0.1")


def test_the_command_applies_the_terms_of_sale(command):
    terms = ["--reserve-price", "0.9", "--position-effects", "1,0.5", "--no-search", "--json"]
    terms += ["--spending-cap", "Made-up Boots=20", "--active", "Made-up Loans=0:100"]
    rows = json.loads(command("auction", EXAMPLE, *QUICK_OPTIONS, *terms).out)["rows"]
    assert len(rows) == 20
    for row in rows:
        boots, flights, pans, loans = row["advertisers"]
        assert 0 < boots["paid"] <= 20
        assert pans["shown"] == 0 < loans["shown"] <= 100 < flights["shown"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--spending-cap=Made-up Boots", "NAME=AMOUNT"),
        ("--spending-cap=nobody=1", 'Unknown name in spending_caps "nobody"'),
        ("--active=Made-up Boots=5", "NAME=START:STOP"),
        ("--active=Made-up Boots=5:1", "must ascend"),
        ("--position-effects=0.5,1", "must descend"),
        ("--reserve-price=-1", "reserve_price must be at least 0"),
    ],
)
def test_invalid_terms_are_rejected(command, option, message):
    result = command("auction", EXAMPLE, option)
    assert result.status == 2
    assert message in " ".join(result.err.split())


def test_input_error_exits_with_status_2(command):
    result = command("auction", EXAMPLE, "--target", "Made-up Boot")
    assert (result.status, result.out) == (2, "")
    assert 'Did you mean "Made-up Boots"?' in result.err
