import json

import pytest

from steadyarm.live.stored import Store


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "There is no database" in command("experiment", "list").err
    created = command("experiment", "create", "news", "a", "b", "--policy", "thompson", "--sticky")
    assert "news is running, under thompson, sticky." in created.out
    return lambda *arguments: command("experiment", *arguments)


def test_life_cycle_commands_reach_an_open_experiment(run, tmp_path):
    assert (tmp_path / "steadyarm.db").stat().st_mode & 0o077 == 0
    with Store("steadyarm.db") as store:
        experiment = store.open("news")
        assert "news is paused" in run("pause", "news", "--arm", "b").out
        assert experiment.choose() == ("untracked", "b", 1)
        run("resume", "news")
        run("floor", "news", 0.9, "--arm", "a")
        assert experiment.probabilities()["a"] == pytest.approx(0.95)
        assert "no winner yet" in run("conclude", "news").err
        assert "concluded with a" in run("conclude", "news", "--winner", "a").out
        run("retention", "news", "--days", 2, "--yes")
        assert run("retention", "news").out == "Events are kept for 2 days.\n"
        assert run("retention", "news", "--keep-all").out == "All events are kept.\n"
        assert experiment.retention is None
    shown = json.loads(run("show", "news", "--json").out)
    assert (shown["winner"], shown["verdict"]["status"]) == ("a", "undecided")


def test_irreversible_commands_need_confirmation(run, tmp_path):
    with Store("steadyarm.db") as store:
        for source in "xyz":
            store.open("news").record(store.open("news").choose(source).id, 1)
    assert "1 of 1 sources" in run("revoke", "news", "typo", "--yes").err
    (tmp_path / "suspects.json").write_text('{"source": ["x", "y"]}', encoding="utf-8-sig")
    for arguments, output in (
        (["revoke", "news", "--file", "suspects.json"], "Rewards undone: 2\n"),
        (["erase", "news", "z"], "Rewards undone: 1\n"),
        (["delete", "news"], ""),
    ):
        assert "Add --yes" in run(*arguments).err
        assert run(*arguments, "--yes") == (0, output, "")
    assert not run("list").out.strip()


@pytest.mark.parametrize("content", ["x", "[]", '{"sources": []}'])
def test_an_invalid_file_of_sources_is_rejected(run, tmp_path, content):
    (tmp_path / "suspects.json").write_text(content)
    result = run("revoke", "news", "--file", "suspects.json", "--yes")
    assert (result.status, result.err.split()[0]) == (2, "suspects.json")
