"""The disk cache, through real processes that share one directory."""

import os
import subprocess
import sys

import pytest
from checks import run_python

SCRIPT = """
import sys
import helpers
from steadyarm.core.compiled import Compiled
from steadyarm.jit import CompiledObject, entry

compiles = []
original_compile = entry._compile
entry._compile = lambda *arguments: compiles.append(1) or original_compile(*arguments)

def build(offset):
    class Mine(Compiled):
        def value(self) -> int:
            return helpers.base() + offset
    return Mine()

values = [CompiledObject(build(int(offset))).get_method("value")() for offset in sys.argv[1:]]
print(*values, len(compiles))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helpers.py").write_text("def base():\n    return 100\n")

    def start(*offsets, cache=tmp_path / "cache"):
        return subprocess.Popen(
            [sys.executable, "-B", tmp_path / "script.py", *map(str, offsets)],
            env=os.environ | {"STEADYARM_CACHE": str(cache)},
            stdout=subprocess.PIPE,
            text=True,
        )

    return start


def read_output(process):
    """The values, then how many times the process had to compile."""
    return [int(word) for word in process.communicate()[0].split()]


def test_code_is_reused_until_a_function_in_another_file_is_edited(start, tmp_path):
    assert read_output(start(1)) == [101, 1]
    assert read_output(start(1)) == [101, 0]
    helpers = tmp_path / "helpers.py"
    before = helpers.stat()
    helpers.write_text("def base():\n    return 200\n")
    os.utime(helpers, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_output(start(1)) == [201, 1]


def test_recursive_helpers_work_in_a_second_process_too(start, tmp_path):
    (tmp_path / "helpers.py").write_text(
        "def base():\n    return factorial(4) + even(6)\n"
        "def factorial(n):\n    return 1 if n < 2 else n * factorial(n - 1)\n"
        "def even(n):\n    return 1 if n == 0 else odd(n - 1)\n"
        "def odd(n):\n    return 0 if n == 0 else even(n - 1)\n"
    )
    assert read_output(start(1))[0] == 26
    assert read_output(start(1))[0] == 26


def test_processes_that_start_cold_together_do_not_swap_code(start):
    first, second = start(1, 2, 3), start(4, 2, 1)
    assert read_output(first)[:3] == [101, 102, 103]
    assert read_output(second)[:3] == [104, 102, 101]
    assert read_output(start(4, 3, 2, 1)) == [104, 103, 102, 101, 0]


def test_damaged_and_misplaced_files_are_not_run(start, tmp_path):
    assert read_output(start(1, 2)) == [101, 102, 2]
    one, other = (tmp_path / "cache").rglob("*.code")
    content = one.read_bytes()
    one.write_bytes(content[:-100])
    other.write_bytes(content)
    assert read_output(start(1, 2)) == [101, 102, 2]


def test_a_cache_that_cannot_be_written_is_only_slower(start, tmp_path):
    assert read_output(start(1, cache=tmp_path / "script.py")) == [101, 1]


BUILT_IN_SCRIPT = """
import sys
import numpy as np
from numba.core import event
from steadyarm.core.compiled import Compiled
from steadyarm.jit import CompiledObject

__name__ = "steadyarm.example"

def report(count):
    values = np.arange(count)
    print(values, values.max())
    return count, 0.5

class Example(Compiled):
    def first(self, count: int) -> float:
        return report(count)[1]

    def second(self, count: int) -> float:
        return sum(report(count))

with event.install_recorder("numba:run_pass") as recorder:
    print(CompiledObject(Example()).get_method(sys.argv[1])(3))
print(any(each.data["qualname"].startswith("report") for _, each in recorder.buffer))
"""


def test_new_entry_point_loads_the_bitcode_of_built_in_functions(tmp_path):
    environment = os.environ | {"STEADYARM_CACHE": str(tmp_path)}
    assert run_python("-c", BUILT_IN_SCRIPT, "first", env=environment) == "[0 1 2] 2\n0.5\nTrue\n"
    assert run_python("-c", BUILT_IN_SCRIPT, "second", env=environment) == "[0 1 2] 2\n3.5\nFalse\n"
