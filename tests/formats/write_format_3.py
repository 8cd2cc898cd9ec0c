"""Writes the files in `v3/`. Run `python tests/formats/write_format_3.py` with format 3 current.

The fixtures are converted from format 1, so `v1/expected.json` holds their expected values too.
After adding a built-in class, run it with `--keys-only`. Changing a key needs a migration.
"""

import json
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import steadyarm as sa
from steadyarm.core.compiled import is_built_in
from steadyarm.storage import migrations
from steadyarm.storage.archive import load_archive

V3_DIRECTORY = Path(__file__).with_name("v3")
FIXTURES = {
    "agents": ["exp3", "fixture-wrapper", "ms-se-wr", "steady", "steady-no-sources", "ucb1"],
    "auctions": ["contextual-table", "explore-then-commit"],
}
POLICY_VARIANTS = ["ms-se-wr:master=exp3p"]


def read_keys(saved, kind, path):
    """The keys that `saved` writes, with "*" for the index in a list of components."""
    saved.save(path)
    return {re.sub(r"/\d+/", "/*/", key) for key in load_archive(path, kind, sys.maxsize).arrays}


def list_keys(path):
    """The keys that every agent or auction has, and the further ones of each built-in class."""
    groups = {"agent": {}, "auction": {}}
    policies = [name for name, cls in sa.Policy.get_members().items() if is_built_in(cls)]
    for spec in policies + POLICY_VARIANTS:
        agent = sa.Agent(spec, ["a", "b"], horizon=100, compiled=False)
        keys = read_keys(agent, "agent", path)
        settled = {key for key in keys if "/settled/policy/" in key}
        groups["agent"][spec] = keys = keys - settled
        current = {key for key in keys if "/policy/" in key}
        assert {key.replace("/settled/", "/") for key in settled} in (current, set())
    for name, cls in sa.auction.Mechanism.get_members().items():
        if is_built_in(cls):
            experts = {"experts": [[0], [1]], "click_table": [[0.5, 0], [0, 0.5]]}
            arguments = experts if cls.uses_experts else {}
            auction = sa.auction.Auction(["a", "b"], mechanism=name, **arguments)
            groups["auction"][name] = read_keys(auction, "auction", path)
    result = {}
    for kind, group in groups.items():
        result[kind] = sorted(common := set.intersection(*group.values()))
        result |= {f"{kind} {name}": sorted(keys - common) for name, keys in group.items()}
    return result


def main():
    import scenarios  # Under pytest, this module has the name `formats.scenarios`.

    V3_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        keys = list_keys(directory / "keys.npz")
        lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in keys.items()]
        (V3_DIRECTORY / "keys.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        if "--keys-only" in sys.argv:
            return
        scenarios.extract_fixtures(directory)
        migrations._DEFAULTS.clear()  # The expected values are those of the old default settings.
        with tarfile.open(V3_DIRECTORY / "fixtures.tar.xz", "w:xz") as archive:
            for group, cls in (("agents", sa.Agent), ("auctions", sa.auction.Auction)):
                for file in (f"{group}/{name}.npz" for name in FIXTURES[group]):
                    cls.load(path := directory / file).save(path)
                    member = tarfile.TarInfo(file)
                    member.size = path.stat().st_size
                    with path.open("rb") as content:
                        archive.addfile(member, content)


if __name__ == "__main__":
    main()
