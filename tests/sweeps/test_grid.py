import json

import polars as pl
import pytest
from checks import ROOT
from hypothesis import given
from hypothesis import strategies as st

import steadyarm as sa
from steadyarm.simulation.sweeping.definition import read_definition
from steadyarm.simulation.sweeping.grid import build_cells

INSTANCES = {"two": [0.9, 0.8], "three": [0.2, 0.5, 0.4]}
FILE = """
policies = ["ucb"]
attacks = ["none", "observation-free"]
budgets = [10, inf]
horizon = 1e3
runs = 4

[instances]
clicks = [0.9, 0.8]
"stars\\u001b[2J" = { kind = "beta", means = [4, 3], low = 1, high = 5 }
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.toml").write_text(FILE)
    return tmp_path / "grid.toml"


def test_each_cell_holds_the_numbers_of_simulate(tmp_path):
    shared = {"horizon": 500, "runs": 3, "seed": 7, "delay": 2}
    table = sa.sweep(
        policies=["ucb", "thompson"],
        instances=INSTANCES,
        attacks=[None, "observation-free"],
        budgets=[5, None],
        out=tmp_path / "grid.parquet",
        **shared,
    )
    cells = table.partition_by("instance", "policy", "attack", "budget", as_dict=True)
    assert len(cells) == 2 * 2 * 3
    for (instance, policy, attack, budget), rows in cells.items():
        scalar = sa.simulate(policy, INSTANCES[instance], attack=attack, budget=budget, **shared)
        expected = scalar.frame().drop("pulls")
        assert rows.select(expected.columns).equals(expected)
        assert rows["target_pulls"].to_list() == scalar.pulls[:, rows["target"][0]].tolist()
    assert pl.read_parquet(tmp_path / "grid.parquet").equals(table)


def test_a_file_gives_the_same_table_from_python_and_from_the_command(file, command):
    read_output = json.loads(command("sweep", file, "--json").out)
    table = sa.sweep(file, workers=1)
    assert pl.read_parquet("grid.parquet").equals(table)
    assert [cell["budget"] for cell in read_output["cells"]] == [0, 10, None] * 2
    assert read_output["cells"][0]["mean_regret"] == pytest.approx(table["regret"][:4].mean())
    second_output = command("sweep", file).out
    assert "Cells computed: 0; reused: 6" in second_output
    assert "\x1b" not in second_output


def test_an_instance_is_read_from_a_data_file_beside_the_definition(file, command):
    (directory := file.parent / "study").mkdir()
    (directory / "ads.csv").write_text("test,ad,views,clicks\n7,a,100,9\n7,b,50,2\n8,c,10,1\n")
    text = 'policies = ["ucb"]\nruns = 2\n[instances]\nads = {{ file = "ads.csv", {} }}'
    (definition := directory / "ads.toml").write_text(text.format("where = { test = 7 }"))
    assert read_definition(definition)["instances"]["ads"].means.tolist() == [0.09, 0.04]
    status, _, err = command("sweep", definition)
    assert (status, 'Read arms from "ad"' in err) == (0, True)
    for setting, message in [('arm = "ad"', "--where"), ('arms = "ad"', 'Did you mean "arm"')]:
        definition.write_text(text.format(setting))
        with pytest.raises(sa.InputError, match=f'Instance "ads".*{message}'):
            sa.sweep(definition)


def test_keywords_override_the_file(file):
    assert sa.sweep(file, runs=1, instances={"one": [0.5, 0.1]}).height == 3


def test_the_example_is_read_as_windows_saves_it(tmp_path):
    text = (ROOT / "examples" / "sweep.toml").read_text()
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert len(build_cells(**read_definition(tmp_path / "a.toml"))) == 20


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("policies", "polices", 'Did you mean "policies"'),
        ('["ucb"]', "[]", "policies is empty"),
        ('["ucb"]', '["ucb", "ucbb"]', 'Unknown policy "ucbb"'),
        ("[10, inf]", "[-1]", "at least 0"),
        (', "observation-free"', "", "budgets but no attack"),
        ("runs = 4", "runs = 1e9", "Split it"),
        ("runs = 4", "runs = 4\ntarget = 2", 'Instance "clicks"'),
        ("runs = 4", "runs = ", "not valid TOML"),
        ("[0.9, 0.8]", "[0.9, 8]", 'Instance "clicks"'),
        ("[0.9, 0.8]", "[0.9, 0.8]\nseed = 3", "Move it above"),
        ("low = 1", "sigma = 1", 'Unknown setting "sigma"'),
        ("means = [4, 3],", "", 'key "means"'),
    ],
)
def test_a_bad_definition_is_rejected_before_anything_is_written(file, command, old, new, message):
    file.write_text(FILE.replace(old, new))
    status, out, err = command("sweep", file)
    assert (status, out, list(file.parent.iterdir())) == (2, "", [file])
    assert message in err


def test_another_parquet_file_is_not_replaced(file):
    pl.DataFrame({"existing": [1]}).write_parquet("grid.parquet")
    with pytest.raises(sa.InputError, match="not a sweep's table"):
        sa.sweep(file, out="grid.parquet")
    assert pl.read_parquet("grid.parquet").columns == ["existing"]


VALUES = st.recursive(
    st.sampled_from([0, 1, -1, 0.5, 1e30, True, "", "ucb", "none", "flood"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("means"), inner),
    max_leaves=4,
)


@given(st.sampled_from(["policies", "attacks", "budgets", "instances", "seed", "target"]), VALUES)
def test_any_value_gives_cells_or_an_input_error(key, value):
    definition = {"policies": "ucb", "attacks": "flood", "instances": INSTANCES, key: value}
    try:
        cells = build_cells(**definition)
    except sa.InputError:
        return
    assert cells
    assert all(config.budget >= 0 and config.target < len(config.arms) for _, config in cells)
