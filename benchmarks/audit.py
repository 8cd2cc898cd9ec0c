"""The wall time of whole audits, from an empty cache of machine code. Run it on an idle machine.

Arguments select audits by name. To time another checkout, put its `src` on PYTHONPATH.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
AUDITS = {
    "demo": "headlines.csv --horizon=30000",
    "contextual": "device-log.csv --context=device,country --horizon=30000",
    "external": "headlines.csv --horizon=10000 --plugin=external.py --policy=mine --search=reduced",
}

for name in sys.argv[1:] or AUDITS:
    command = [sys.executable, "-m", "steadyarm", "audit", *AUDITS[name].split()]
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"STEADYARM_CACHE": cache_directory}
        for state in ("cold", "warm"):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, cwd=EXAMPLES, env=environment)
            print(f"{name}, {state}: {time.perf_counter() - start:.1f} s", flush=True)
