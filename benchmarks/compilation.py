"""CPU seconds of short programs, each in a new process, that share an initially empty cache.

Give the `src` directory of another checkout to measure it side by side with this one.
"""

import os
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, run

from steadyarm.core.text import format_table

AGENT = "agent = sa.Agent('steady', ['a', 'b']); agent.record(agent.choose().id, 1.0)"
PROGRAMS = {
    "first agent": AGENT,
    "the same, cached": AGENT,
    "its first revocation": f"{AGENT}; agent.choose(source='bot'); agent.revoke('bot')",
    "first simulation": "sa.simulate('thompson', [0.5, 0.4], 100, runs=1)",
    "the same, batched": "sa.simulate('thompson', [0.5, 0.4], 100, runs=1, batch=10)",
}


def measure_programs(source_directory):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": source_directory, "STEADYARM_CACHE": cache}
        for program in PROGRAMS.values():
            code = f"import time, steadyarm as sa; {program}; print(time.process_time())"
            process = run([sys.executable, "-c", code], env=environment, stdout=PIPE, check=True)
            yield f"{float(process.stdout):.1f}"


directories = [str(Path(__file__).parent.parent / "src"), *sys.argv[1:]]
columns = [list(measure_programs(directory)) for directory in directories]
print(format_table([["Program", "this", *sys.argv[1:]], *zip(PROGRAMS, *columns, strict=True)]))
