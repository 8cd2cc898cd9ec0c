"""Times `steadyarm serve` on loopback: throughput, restarts, and operations beside decisions.

Run `python benchmarks/service.py`. Add `--db postgresql://…` for an empty PostgreSQL database;
the default is an SQLite file in a temporary directory, so point TMPDIR at a real disk.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from steadyarm.core.defaults import POLICY

CLIENT_COUNT = 32
BATCH_SIZE = 500
PATH = "/experiments/benchmark"
OPERATIONS = {
    "summary": ("GET", PATH),
    "console page": ("GET", f"{PATH}/page"),
    "metrics": ("GET", "/metrics"),
    "export": ("GET", f"{PATH}/export?format=parquet"),
    "revoke": ("POST", f"{PATH}/revocations", {"source": 1000}),
    "erase": ("POST", f"{PATH}/erasures", {"source": 2000}),
    "retention": ("PATCH", PATH, {"retention": 1}),
}

source_ids = itertools.count()


class Client:
    """A minimal HTTP client, since a client library would use more CPU time than the server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.latencies: list[float] = []

    async def request(self, method: str, path: str, body: object = None) -> Any:
        content, start = json.dumps(body).encode(), time.perf_counter()
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self.writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode()
        length = re.findall(r"content-length: (\d+)", head)
        response = await self.reader.readexactly(int(length[0]) if length else 0)
        self.latencies.append(time.perf_counter() - start)
        if not head.startswith("HTTP/1.1 20"):
            raise RuntimeError(response)
        return json.loads(response) if "application/json" in head else response


type Step = Callable[[Client], Awaitable[Any]]


def create_reward(decision: dict[str, Any]) -> dict[str, Any]:
    is_clicked = random.random() < 0.05 + int(decision["arm"]) % 3 / 100
    return {"id": decision["id"], "reward": int(is_clicked)}


async def send_decision(client: Client) -> Any:
    return await client.request("POST", f"{PATH}/decisions", {"source": next(source_ids)})


async def send_visit(client: Client) -> None:
    await client.request("POST", f"{PATH}/rewards", create_reward(await send_decision(client)))


async def send_decision_batch(client: Client) -> Any:
    body = {"decisions": [{"source": next(source_ids)} for _ in range(BATCH_SIZE)]}
    return (await client.request("POST", f"{PATH}/decisions/batch", body))["decisions"]


async def send_visit_batch(client: Client) -> None:
    rewards = [create_reward(decision) for decision in await send_decision_batch(client)]
    await client.request("POST", f"{PATH}/rewards/batch", {"rewards": rewards})


class Server:
    def __init__(self, process: psutil.Popen) -> None:
        self.process, self.port = process, int(process.stderr.readline().rpartition(":")[2])

    def get_cpu_time(self) -> float:
        return sum(self.process.cpu_times()[:2])

    async def run_load(
        self, client_count: int, step: Step, should_continue: Callable[[], bool]
    ) -> list[float]:
        """Return each request's latency."""

        async def run_client() -> list[float]:
            client = Client(*await asyncio.open_connection("127.0.0.1", self.port))
            while should_continue():
                await step(client)
            client.writer.close()
            return client.latencies

        results = await asyncio.gather(*(run_client() for _ in range(client_count)))
        return list(itertools.chain.from_iterable(results))

    async def request(self, *arguments: Any) -> float:
        """Return the latency."""
        return (await self.run_load(1, lambda each: each.request(*arguments), limit_count(1)))[0]


@asynccontextmanager
async def start_server(*arguments: str) -> AsyncIterator[Server]:
    environment = {key: value for key, value in os.environ.items() if not key.endswith("_TOKEN")}
    command = [sys.executable, *arguments]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Server(process)
        finally:
            if process.poll() is None:
                process.kill()


def limit_duration(seconds: float) -> Callable[[], bool]:
    deadline = time.perf_counter() + seconds
    return lambda: time.perf_counter() < deadline


def limit_count(max_count: int) -> Callable[[], bool]:
    counter = itertools.count()
    return lambda: next(counter) < max_count


async def measure_throughput(server: Server, label: str, seconds: float) -> None:
    await server.run_load(1, send_visit, limit_count(10))
    for unit, client_count, step, size in (
        ("requests", CLIENT_COUNT, send_visit, 1),
        ("requests", 1, send_visit, 1),
        ("batched decisions", 2, send_decision_batch, BATCH_SIZE),
    ):
        start, cpu_start = time.perf_counter(), server.get_cpu_time()
        latencies = await server.run_load(client_count, step, limit_duration(seconds))
        count, cpu_time = size * len(latencies), server.get_cpu_time() - cpu_start
        print(
            f"{label:<16}{client_count:>3} clients: {count / (time.perf_counter() - start):>7,.0f} "
            f"{unit}/s, p99 {1000 * np.percentile(latencies, 99):.1f} ms, "
            f"{1e6 * cpu_time / count:.0f} µs of server CPU each"
        )


async def measure_first_decision(server: Server, label: str, launch_time: float) -> None:
    [latency] = await server.run_load(1, send_decision, limit_count(1))
    print(
        f"{label}: first decision {time.perf_counter() - launch_time:.2f} s after launch "
        f"({server.get_cpu_time():.2f} s of CPU), {latency:.3f} s after the server is ready"
    )


async def measure_operations(server: Server) -> None:
    await server.request("GET", "/")
    for name, arguments in OPERATIONS.items():
        task = asyncio.create_task(server.request(*arguments))
        latencies = await server.run_load(1, send_decision, lambda task=task: not task.done())
        print(f"{name}: {await task:.3f} s; slowest decision meanwhile {max(latencies):.3f} s")


async def main(directory: str, options: argparse.Namespace) -> None:
    url = options.db or f"{directory}/benchmark.db"
    command = "-m", "steadyarm", "serve", "--db", url, "--port", "0"
    arms = [str(arm) for arm in range(options.arms)]
    body = {"name": "benchmark", "policy": options.policy, "arms": arms, "sticky": options.sticky}
    print(f"{options.policy}, {options.arms} arms, sticky={options.sticky}, every source is new")
    baseline, start = str(Path(__file__).with_name("service_baseline.py")), time.perf_counter()
    async with start_server(baseline, f"{directory}/baseline.db", str(options.arms)) as server:
        await measure_first_decision(server, "Minimal script", start)
        await measure_throughput(server, "Minimal script", options.seconds)
    async with start_server(*command) as server:
        await server.request("POST", "/experiments", body)
        await measure_throughput(server, "At the start", options.seconds)
        await server.run_load(2, send_visit_batch, limit_count(options.events // (2 * BATCH_SIZE)))
        await measure_throughput(server, f"{options.events:,} events", options.seconds)
    start = time.perf_counter()
    async with start_server(*command) as server:
        await measure_first_decision(server, "After kill -9", start)
        server.process.terminate()
        server.process.wait()
    start = time.perf_counter()
    async with start_server(*command) as server:
        await measure_first_decision(server, "After SIGTERM", start)
        if options.operations:
            await measure_operations(server)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db")
    parser.add_argument("--policy", default=POLICY)
    parser.add_argument("--sticky", action="store_true")
    parser.add_argument("--operations", action="store_true", help=f"time {', '.join(OPERATIONS)}")
    parser.add_argument("--arms", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--events", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(main(directory, parser.parse_args()))
