"""Writes an agent and a database to `summaries/`, with the summary that each must reproduce.

Run `python tests/formats/write_summaries.py` once for each new format, and keep the older files.
"""

import json
from dataclasses import asdict
from pathlib import Path
from unittest.mock import Mock, patch

from steadyarm import Agent
from steadyarm.live import saving
from steadyarm.live.stored import Store
from steadyarm.storage import maintenance, schema

DIRECTORY = Path(__file__).with_name("summaries")
ARGUMENTS = {"policy": "thompson", "arms": ["a", "b"], "seed": 1, "floor": 0.05, "window": 60}
ARGUMENTS |= {"max_pending": 80, "history": 100}
END = 1_800_000_100.0


def run_history(agent, clock):
    """Cause every kind of event, and return the id of a decision that is still pending."""
    for step in range(99):
        clock.return_value = END - 100 + step
        decision = agent.choose(source=step % 15, among=["a", "b"] if step % 7 == 0 else None)
        if step % 4:
            agent.record(decision.id, float(step % 3 == 0))
    agent.cancel(agent.choose().id)
    for _ in range(2):
        agent.choose(source="sticky", sticky=True, idempotency_key="request")
        agent.choose(source="sticky", sticky=True)
    agent.pause()
    agent.reconfigure("running", floor=0.1)
    agent.add_arm("c")
    agent.remove_arm("b")
    agent.revoke(3)
    clock.return_value = END + 1
    agent.summary()
    return agent.choose().id


def write_expected(path, agent, pending):
    expected = {"pending": pending, "summary": asdict(agent.summary())}
    path.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")


def write_agent(path):
    clock = Mock(return_value=END - 100)
    agent = Agent(**ARGUMENTS, clock=clock)
    write_expected(path, agent, run_history(agent, clock))
    agent.save(path)


def write_store(path):
    clock = Mock(return_value=END - 100)
    path.unlink(missing_ok=True)
    with Store(path, clock=clock) as store, patch.object(maintenance, "EVENTS_PER_SNAPSHOT", 100):
        experiment = store.create("made-up", **ARGUMENTS)
        write_expected(path, experiment, run_history(experiment, clock))
    for lock_file in DIRECTORY.glob("*-lock-*"):
        lock_file.unlink()


if __name__ == "__main__":
    write_agent(DIRECTORY / f"agent-{saving.VERSION}.npz")
    write_store(DIRECTORY / f"store-{schema.VERSION}.sqlite")
