import bz2
import gzip
import json
import lzma
import os
import subprocess
import sys
from compression import zstd

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from steadyarm.core.errors import InputError
from steadyarm.tables import quoting, read_arms, read_table, streams

CSV = 'variant,impressions,clicks\nCafé,1200,31\n"Don’t, go",950,40\n'
COLUMNS = {"variant": ["Café", "Don’t, go"], "impressions": [1200, 950], "clicks": [31, 40]}
EXPECTED = {"Café": (1200, 31), "Don’t, go": (950, 40)}


@pytest.fixture(params=["small", "large"])
def each_file_size(request, monkeypatch):
    """The quotes of a large file are checked in several blocks, with the same results."""
    if request.param == "large":
        monkeypatch.setattr(quoting, "BLOCK_BYTES", 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(write_file, get_counts, each_file_size, encoding):
    assert get_counts(read_arms(write_file(CSV, encoding=encoding))) == EXPECTED


def test_other_encodings_require_the_option(write_file):
    path = write_file("arm,trials,clicks\nЧай,10,1\n", encoding="cp1251")
    assert "--encoding" in read_table(path).notes[0]
    assert read_arms(path, encoding="cp1251").names == ["Чай"]
    with pytest.raises(InputError, match="--encoding"):
        read_arms(path, encoding="utf-8")
    with pytest.raises(InputError, match='Unknown encoding "klingon"'):
        read_arms(path, encoding="klingon")


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", ",\n"),
        CSV.replace("31\n", "31\n\n,,\n   \n"),
        CSV + "Exported on Monday\n",
        '"Ad report, March"\nCampaign,Spring\n\n' + CSV,
        "variant;impressions;clicks;cost, EUR\nCafé;1.200;31;2,5\nDon’t, go;950;40;3\n",
        "sep=\t\nVARIANT\tImpr.\tLink clicks\n Café \t1,200\t31\nDon’t, go\t950\t40",
        'variant,impressions,"link\nclicks"\nCafé,1200,31\n"Don’t, go\n",950,40\n',
        CSV.replace("Café,1200,31", "Café,200,30\nvariant,impressions,clicks\nCafe\u0301,1e3,1.0"),
    ],
)
def test_text_layouts(write_file, get_counts, each_file_size, text):
    assert get_counts(read_arms(write_file(text, "[1] ads.CSV"))) == EXPECTED


def test_loose_quoting(write_file):
    path = write_file('clicks, trials, arm\r1, 10, 24" screen\r2, 10, "a, b"\r')
    assert read_arms(path).names == ['24" screen', "a, b"]


def test_unterminated_quote_is_rejected(write_file):
    with pytest.raises(InputError, match=r"row 3: .* quote"):
        read_arms(write_file('arm,trials,clicks\na,10,1\n"b,10,2\nc,10,3\n'))


def test_row_with_extra_cells_is_rejected(write_file, each_file_size):
    with pytest.raises(InputError, match="row 3: there are more cells than the 3 columns"):
        read_arms(write_file("arm,impressions,clicks\ncontrol,900,30\nnew,1,000,40\n"))


def test_rows_are_numbered_as_in_a_spreadsheet(write_file, each_file_size):
    text = 'Report\n\narm,impressions,clicks\n"two\nlines",10,1\n\nb,10,many\n'
    with pytest.raises(InputError, match=r'^ads.csv, row 6: "many" in "clicks"'):
        read_arms(write_file(text))


def test_parquet_and_json_lines(tmp_path, write_file, get_counts):
    pl.DataFrame(COLUMNS).with_columns(tags=[1, 2]).write_parquet(tmp_path / "[a].parquet")
    assert get_counts(read_arms(tmp_path / "[a].parquet")) == EXPECTED
    records = [
        {"variant": "Café", "impressions": "1,200", "clicks": 31, "meta": {"a": 1}},
        {"clicks": 40.0, "variant": "Don’t, go", "impressions": 950},
    ]
    assert (
        get_counts(read_arms(write_file("\n".join(map(json.dumps, records)), "[a].jsonl")))
        == EXPECTED
    )


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS).cast({"variant": pl.Categorical, "clicks": pl.Decimal(5, 1)}),
        pl.DataFrame(COLUMNS | {"^.*$": [1, 2], "*": [[1], [2]], "row": [7, 7]}),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("variant"),
        pd.DataFrame(COLUMNS).astype({"variant": "category", "clicks": "Int64"}),
        pd.DataFrame(COLUMNS | {0: [{}, None]}).astype({"impressions": float}),
        pd.DataFrame(COLUMNS | {"week": pd.period_range("2026", periods=2, freq="W"), "x": 1j}),
    ],
)
def test_frames(get_counts, frame):
    assert get_counts(read_arms(frame)) == EXPECTED


@pytest.mark.parametrize("names", [[b"\xff"], [["a"]]])
def test_binary_and_nested_columns_are_rejected(names):
    with pytest.raises(InputError, match="not text or numbers"):
        read_arms(pl.DataFrame({"arm": names, "trials": 9, "clicks": 2}))


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


SHEET = [[], ["Ad report"], list(COLUMNS), ["Café", "1,200", 31], ["Don’t, go", 950, 40]]


def test_workbook_with_one_table(tmp_path, get_counts):
    rows = [*SHEET, ["Total", 2150, 71]]
    reading = read_table(
        write_workbook(tmp_path / "a.xlsx", About=[["Campaign", "x"]], Ads=rows, Z=[])
    )
    assert get_counts(reading.arms) == EXPECTED
    assert {'Read the sheet "Ads".', "Skipped row 6: a total."} <= set(reading.notes)


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!"])
@pytest.mark.parametrize("column", [2, 3])
def test_workbook_cell_error_is_not_read_as_blank(tmp_path, get_counts, error, column):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([[*COLUMNS, "cost"], *zip(*COLUMNS.values(), strict=True)], 2):
            sheet.write_row(row, 1, cells)
        sheet.write_formula(4, 1 + column, "=A1", None, error)
    if column == 3:
        assert get_counts(read_arms(tmp_path / "a.xlsx")) == EXPECTED
    else:
        with pytest.raises(InputError, match=f'row 5: "{error}" in "clicks"'):
            read_arms(tmp_path / "a.xlsx")


def test_formula_error_is_not_an_arm_name(write_file):
    with pytest.raises(InputError, match='row 2: #N/A in "variant"'):
        read_arms(write_file(CSV.replace("Café", "#N/A")))


def test_division_error_in_a_rate_requires_zero_trials(write_file):
    text = "variant,visitors,conversion rate\na,100,2%\nb,{},#DIV/0!\n"
    assert read_arms(write_file(text.format(0))).names == ["a"]
    with pytest.raises(InputError, match="row 3"):
        read_arms(write_file(text.format(50)))


def test_division_error_in_a_log_is_rejected(write_file):
    with pytest.raises(InputError, match='row 4: "#DIV/0!" in "reward"'):
        read_arms(write_file("arm,reward\na,1\na,0\na,#DIV/0!\nb,0\nb,1\n"))


def test_file_truncated_before_its_last_reward_is_rejected(write_file, get_counts):
    with pytest.raises(InputError, match=r"row 3: .*truncated"):
        read_arms(write_file(CSV[:-5]))
    with pytest.raises(InputError, match=r"row 3: .*truncated"):
        read_arms(write_file(CSV[:-4] + "\n\n"))
    assert get_counts(read_arms(write_file(CSV[:-3])))["Don’t, go"] == (950, 0)


def test_short_last_row_is_complete_if_other_rows_are_short(write_file):
    assert len(read_arms(write_file("arm,n,clicks,note\na,9,1\nb,8,2,new\nc,7,3"))) == 3


def test_workbook_with_two_tables_requires_a_sheet(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", March=SHEET, April=SHEET[:-1])
    with pytest.raises(InputError, match=r'"March" and "April"\. Choose one with --sheet'):
        read_arms(path)
    with pytest.raises(InputError, match='Did you mean "April"'):
        read_arms(path, sheet="Apirl")
    assert read_arms(path, sheet="April").names == ["Café"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n \n", "is empty"),
        ("a.csv", "arm,trials,clicks\n", "no values"),
        ("a.csv", "arm\na\n", "one column"),
        ("a.tar", "a.csv\0\0\0" + CSV, "is not text"),
        ("a.xlsx", CSV, "cannot be read"),
        ("a.parquet", CSV, "cannot be read"),
        ("a.jsonl", CSV, "not JSON Lines"),
        ("a.csv.gz", CSV, "cannot be read"),
    ],
)
def test_unreadable_files_are_rejected(write_file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_arms(write_file(text, name))


def test_invalid_sources_are_rejected(tmp_path):
    for source, message in [
        (tmp_path, "not a file"),
        (tmp_path / "x", "not exist"),
        (3, "not int"),
    ]:
        with pytest.raises(InputError, match=message):
            read_arms(source)


def test_file_over_the_size_limit_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(streams, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="the limit is"):
        read_arms(write_file(CSV))


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)]
)
def test_compressed_files(tmp_path, get_counts, monkeypatch, suffix, module):
    path = tmp_path / f"a.csv.{suffix}"
    path.write_bytes(packed := module.compress((CSV + "\n" * 999).encode("utf-16")))
    assert get_counts(read_arms(path)) == EXPECTED
    monkeypatch.setattr(streams, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is"):
        read_arms(path)
    path.write_bytes(packed[:30])
    with pytest.raises(InputError, match="truncated"):
        read_arms(path)


def test_comments_above_the_header_are_skipped(write_file, get_counts):
    comments = '# ------\n# variant, impressions, clicks, by day\n#,"open\n' * 30
    assert get_counts(read_arms(write_file(comments + CSV))) == EXPECTED
    assert get_counts(read_arms(write_file("# " + CSV))) == EXPECTED


def test_json_key_may_first_appear_late(write_file, get_counts):
    text = '{"arm": "a", "reward": 0}\n' * 12_000 + '{"arm": "a", "reward": 1, "test": "%s"}\n' * 2
    with pytest.raises(InputError, match="2 experiments"):
        read_arms(write_file(text % ("x", "y"), "a.jsonl"))


@pytest.mark.parametrize("other", ["3", "[1]", '{"y": [2]}', "null"])
def test_json_values_of_unused_keys_may_differ_in_type(write_file, get_counts, other):
    text = '{"arm": "a", "reward": 0, "x": {"y": 1}}\n{"arm": "a", "reward": 1, "x": %s}\n'
    assert get_counts(read_arms(write_file(text % other, "a.jsonl", "utf-8-sig"))) == {"a": (2, 1)}


def test_invalid_json_line_is_reported_with_its_row(write_file):
    with pytest.raises(InputError, match=r"^a.jsonl, row 3: this is not JSON Lines"):
        read_arms(write_file('{"arm": "a", "reward": 0}\n' * 2 + '{"arm": "a", "rew', "a.jsonl"))


def test_numeric_cells_are_exact_under_any_decimal_mark(tmp_path):
    rows = [["arm", "mean", "n"], [1.5, 1.234, "1.200"], ["b", 1e-12, 7], ["c", "2,5", 9]]
    path = write_workbook(tmp_path / "a.xlsx", Ads=rows)
    for decimal in (",", None):
        rows[1][2] = "1.200" if decimal else 1200
        arms = read_arms(write_workbook(path, Ads=rows), reward_range=(0, 5000), decimal=decimal)
        assert (arms.names[0], arms.trials[0]) == ("1.5", 1200)
        assert arms.means == pytest.approx([1.234, 1e-12, 2.5], rel=1e-12, abs=0)


@pytest.mark.parametrize("value", [0, ""])
def test_formula_without_a_cached_value_is_not_zero(tmp_path, get_counts, value):
    def write_formula(row):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            for index, cells in enumerate([*SHEET, ["Total", 2150]]):
                sheet.write_row(index, 1, cells)
            sheet.write_formula(row, 3, "=20+20", None, value)
        return tmp_path / "a.xlsx"

    with pytest.raises(InputError, match=r'row 5: "clicks" is a formula with no cached value'):
        read_arms(write_formula(4))
    assert get_counts(read_arms(write_formula(5))) == EXPECTED


FORK_SCRIPT = """
import os, signal, sys
import polars as pl
import steadyarm as sa

def read_in_child(timeout):
    if os.fork() == 0:
        signal.alarm(60)
        from steadyarm.tables import fork_check
        fork_check._TIMEOUT_SECONDS = timeout
        try:
            print(len(sa.read_arms(sys.argv[1])), flush=True)
        except sa.SteadyarmError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()

read_in_child(3)
pl.read_csv(sys.argv[1]).sort("variant")
read_in_child(0.3)
sa.read_arms(sys.argv[1])
read_in_child(0.3)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="The platform cannot fork.")
def test_read_in_a_forked_child_works_or_raises(write_file):
    arguments = [sys.executable, "-c", FORK_SCRIPT, write_file(CSV)]
    unused, *used = subprocess.run(arguments, capture_output=True, text=True).stdout.splitlines()
    assert unused == "2"
    assert [line == "2" or "spawn" in line for line in used] == [True, True]
