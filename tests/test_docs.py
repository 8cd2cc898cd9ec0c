"""Every example in the manual and in the docstrings runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest
from checks import ROOT

import steadyarm as sa

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if {"python", "console"} & {kind for kind, _ in read_code_blocks(page)}
    ],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_order(page, command, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    example_module = types.ModuleType("example_module")
    monkeypatch.setitem(sys.modules, "example_module", example_module)
    for kind, text in read_code_blocks(page):
        if kind == "python":
            exec(compile(text, str(page), "exec"), vars(example_module))
        elif kind == "console":
            for line in re.findall(r"^\$ steadyarm (.*)", text.replace("\\\n", ""), re.MULTILINE):
                result = command(*shlex.split(line, comments=True))
                assert result.status == 0, (line, result.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    generator = runpy.run_path(ROOT / "docs" / "generate_api.py")
    assert generator["create_page"]() == generator["PAGE"].read_text(encoding="utf-8")


def read_source(module):
    return Path(module.__file__).read_text(encoding="utf-8")


def test_docstring_examples_run():
    names = [module.name for module in pkgutil.walk_packages(sa.__path__, "steadyarm.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    # `testmod` starts a debugger for every docstring, also for one without examples.
    results = [doctest.testmod(each) for each in modules if ">>>" in read_source(each)]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("name", sa.__all__)
def test_every_public_name_is_documented(name):
    assert f"sa.{name}" in (ROOT / "docs" / "reference.md").read_text()
    value = getattr(sa, name)
    if inspect.isclass(value) or inspect.isfunction(value) or inspect.ismodule(value):
        assert value.__doc__
