"""A minimal FastAPI and SQLite service with Thompson sampling, for `service.py` to compare with.

It commits every request to disk. It has no propensities, signed ids, sources, defence or replicas.
"""

import random
import socket
import sqlite3
import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
database = sqlite3.connect(sys.argv[1])
database.executescript(
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
    "CREATE TABLE decisions (id INTEGER PRIMARY KEY, source, arm, reward)"
)
posteriors = [[1.0, 1.0] for _ in range(int(sys.argv[2]))]


class Visit(BaseModel):
    source: int


class Visits(BaseModel):
    decisions: list[Visit]


class Reward(BaseModel):
    id: int
    reward: int


def choose_arm(visit: Visit) -> dict[str, int]:
    arm = max(range(len(posteriors)), key=lambda arm: random.betavariate(*posteriors[arm]))
    insert = "INSERT INTO decisions (source, arm) VALUES (?, ?)"
    return {"id": database.execute(insert, (visit.source, arm)).lastrowid, "arm": arm}


@app.post("/experiments/{name}/decisions")
async def post_decision(name: str, body: Visit) -> dict[str, int]:
    with database:
        return choose_arm(body)


@app.post("/experiments/{name}/decisions/batch")
async def post_decisions(name: str, body: Visits) -> dict[str, list[dict[str, int]]]:
    with database:
        return {"decisions": list(map(choose_arm, body.decisions))}


@app.post("/experiments/{name}/rewards")
async def post_reward(name: str, body: Reward) -> dict[str, bool]:
    with database:
        update = "UPDATE decisions SET reward = ? WHERE id = ? RETURNING arm"
        [(arm,)] = database.execute(update, (body.reward, body.id))
    posteriors[arm][1 - body.reward] += 1
    return {"counted": True}


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"Serving at 127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
