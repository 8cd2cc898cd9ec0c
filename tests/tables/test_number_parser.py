import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyarm.core.errors import InputError
from steadyarm.tables import read_arms
from steadyarm.tables.number_parser import CellError, NumberParser

few_examples = settings(max_examples=40)
STYLES = [("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\u00a0", ","), (" ", ",")]


def parse_numbers(texts, *, integer=False, decimal=None, semicolons=False):
    parser = NumberParser(decimal, semicolons, pl.DataFrame())
    return parser.parse(pl.Series("x", texts, pl.String), integer=integer)[0].to_list()


def format_number(number, decimals, style):
    return f"{number:,.{decimals}f}".translate({ord(","): style[0], ord("."): style[1]})


@few_examples
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from(STYLES))
def test_prices_are_read_in_any_style(cents, style):
    prices = [amount / 100 for amount in cents]
    assert parse_numbers([format_number(price, 2, style) for price in prices]) == prices


@few_examples
@given(st.lists(st.integers(0, 10**7), min_size=1), st.sampled_from(STYLES), st.booleans())
def test_counts_are_parsed_correctly_or_rejected(counts, style, semicolons):
    texts = [format_number(count, 0, style) for count in counts]
    assert parse_numbers(texts, integer=True, decimal=style[1]) == counts
    try:
        assert parse_numbers(texts, integer=True, semicolons=semicolons) == counts
    except CellError:
        assert style[0] == "."
        assert not semicolons


@few_examples
@given(st.text("0123456789.,-+e %€x٣", max_size=8))
def test_any_text_is_finite_blank_or_rejected(text):
    try:
        [number] = parse_numbers([text])
    except CellError:
        return
    assert abs(number) < float("inf") if text.strip(" -") else number is None


def test_number_formats():
    expected = {"2.5%": 0.025, "$1.50": 1.5, "1,5 €": 1.5, "1,23,456": 123456, "１２": 12}
    expected |= {"−3": -3, "1E3": 1000, ".5": 0.5, "TRUE": 1, "no": 0, " --": None, "0,125": 0.125}
    assert parse_numbers(list(expected)) == list(expected.values())


@pytest.mark.parametrize("text", ["NaN", "inf", "1e999", "1.2K", "<10", "1,2,3", "12 34", ".", "%"])
def test_non_numbers_are_rejected(text):
    with pytest.raises(CellError, match="is not a number"):
        parse_numbers(["1", text])


@pytest.mark.parametrize(
    ("text", "trials"),
    [
        ('arm,n,clicks\na,"12,000",2', 12_000),
        ("arm;n;clicks\na;12.000;2", 12_000),
        ("arm\tn\tclicks\tCTR\na\t12.000\t2\t0,02%", 12_000),
        ("arm,n,clicks\na,12.000,2\nb,1.200.000,2", 12_000),
        ("arm,n,clicks\na,12.000,0.000", 12),
    ],
)
def test_context_disambiguates_a_count(write_file, text, trials):
    assert read_arms(write_file(text)).trials[0] == trials


@pytest.mark.parametrize("text", ["arm,n,clicks\na,12.000,2", "arm;n;clicks;cost\na;12.000;2;1.5"])
def test_ambiguous_count_requires_a_decimal_mark(write_file, text):
    with pytest.raises(InputError, match=r'row 2: "12.000" in "n" is 12 with --decimal "\."'):
        read_arms(write_file(text))
    assert read_arms(write_file(text), decimal=".").trials[0] == 12
    assert read_arms(write_file(text), decimal=",").trials[0] == 12_000


@pytest.mark.parametrize("mean", ["4.125", "4,125"])
def test_range_disambiguates_a_mean(write_file, mean):
    assert read_arms(write_file(f"arm;mean;n\na;{mean};9"), reward_range=(1, 5)).means[0] == 4.125


def test_explicit_decimal_mark_is_enforced():
    with pytest.raises(CellError, match='with the decimal mark ","'):
        parse_numbers(["1.5"], decimal=",")


def test_exponent_notation_has_no_thousands_separator(write_file, get_counts):
    path = write_file("variant,impressions,clicks\na,1.237E+03,20\n")
    assert get_counts(read_arms(path)) == {"a": (1237, 20)}
