import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyarm.core.errors import InputError
from steadyarm.tables import Role, open_table, quoting, read_arms

BARE_CELLS = st.text('ab" é', max_size=4).map(lambda text: (f"x{text}", f"x{text}"))
QUOTED_CELLS = st.text('ab",\n ', max_size=70).map(
    lambda text: (f"x{text}", '"x{}"'.format(text.replace('"', '""')))
)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(BARE_CELLS | QUOTED_CELLS, BARE_CELLS | QUOTED_CELLS), min_size=1),
    st.sampled_from([1, 50, 10_000]),
)
def test_cells_round_trip_at_any_block_size(tmp_path_factory, rows, block_bytes):
    path = tmp_path_factory.mktemp("quotes") / "a.csv"
    lines = [f"{first[1]},1,{second[1]}\n" for first, second in rows]
    path.write_text("left,middle,right\n" + "".join(lines), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quoting, "BLOCK_BYTES", block_bytes)
        cells = open_table(path, [Role("left", (), "left")]).cells.collect()
    assert cells.select("0", "2").rows() == [(first[0], second[0]) for first, second in rows]


@pytest.fixture(params=[2, 200_000], ids=["small", "over 4 MB"])
def log(request):
    return "arm,click,note\n" + 'a,1,"plain, with comma"\nb,0,\n' * request.param, request.param


def test_literal_quotes_are_text(write_file, get_counts, log):
    text, count = log
    arms = read_arms(write_file(text + 'a,0,12" pizza\nb,1,"Best" deal\nb,1,14" pizza\n'))
    assert get_counts(arms) == {"a": (count + 1, count), "b": (count + 2, 2)}


@pytest.mark.parametrize("rest", ["b,1,x\n", 'b,1,"y"\n', 'b,1,x\na,1,14"\n', '\nb,1,"\n'])
def test_quote_that_spans_rows_is_rejected(write_file, log, rest):
    text, count = log
    with pytest.raises(InputError, match=f"row {2 * count + 3}: .* quote"):
        read_arms(write_file(text + 'a,0,"two\nlines"\na,0,"open\n' + rest))


@pytest.mark.parametrize("last", ["b", "b,1"])
def test_truncated_last_row_is_rejected(write_file, log, last):
    text, count = log
    with pytest.raises(InputError, match=f"row {2 * count + 2}: .* truncated"):
        read_arms(write_file(text + last))
