"""Health, metrics, shutdown and stalled connections."""

import json
import shutil
import signal
import socket
import threading
import time
from contextlib import suppress

import httpx2
import pytest
import sqlalchemy as sql
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from formats.support import execute_sql
from service.support import read_metrics, start_servers

from steadyarm.live.stored import Store
from steadyarm.service import connections, create_app
from steadyarm.service.maintenance import run_maintenance

NEWS = "/experiments/news"
POST_HEAD = "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@pytest.mark.parametrize(
    ("fault", "repair"),
    [("max_page_count = 1", "max_page_count = 100000"), ("query_only = 1", "query_only = 0")],
)
def test_health_fails_while_sqlite_is_full_or_read_only(client, store, sqlite_url, fault, repair):
    for pragma, status in ((fault, 503), (repair, 200)):
        with store.database.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA {pragma}")
        assert client.get("/health").status_code == status
    assert execute_sql(sqlite_url, "SELECT * FROM steadyarm_events WHERE kind = 'probe'") == []


def test_health_fails_on_a_read_only_postgresql_database(cluster, postgresql_url):
    name = sql.make_url(postgresql_url).database
    for status in (200, 503):
        with Store(postgresql_url) as store, TestClient(create_app(store)) as client:
            assert client.get("/health").status_code == status
        cluster.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")


@pytest.mark.parametrize("config", ["'{'", "'{}'", "replace(config, 'thompson', 'unloaded')"])
def test_an_unreadable_experiment_gives_500_and_hides_no_other(client, store, sqlite_url, config):
    store.create("broken", "thompson", ["a"])
    execute_sql(sqlite_url, f"UPDATE steadyarm_logs SET config = {config} WHERE name = 'broken'")
    with (
        Store(sqlite_url) as restarted,
        run_maintenance(restarted) as wait_until_loaded,
        TestClient(create_app(restarted), "http://localhost") as other,
    ):
        wait_until_loaded()
        assert restarted.open("news")._is_loaded
        assert other.post("/experiments/broken/decisions").status_code == 500
        metrics = read_metrics(other)
        assert metrics["up",] == metrics["experiment_up", "broken"] == 0
        assert metrics["experiment_up", "news"] == 1
        assert other.delete("/experiments/broken").status_code == 204
        assert read_metrics(other)["up",] == 1


def test_counters_sum_over_servers_and_gauges_agree(client, sqlite_url):
    with Store(sqlite_url) as store, TestClient(create_app(store), "http://localhost") as other:
        for server in (client, other, other):
            decision = server.post(f"{NEWS}/decisions", json={"among": ["a"]}).json()
            client.post(f"{NEWS}/rewards", json={"id": decision["id"], "reward": 1})
        metrics = read_metrics(client), read_metrics(other)
    for key, expected in {
        ("decisions_total", "news"): [1, 2],
        ("arm_decisions_total", "a", "news"): [1, 2],
        ("arm_decisions_total", "b", "news"): [0, 0],
        ("received_rewards_total", "counted", "news"): [3, 0],
        ("stored_decisions", "news"): [3, 3],
        ("arm_rewards", "a", "news"): [3, 3],
        ("arm_mean", "a", "news"): [1, 1],
    }.items():
        assert [each[key] for each in metrics] == expected, key


def test_metrics_report_suspicious_sources_and_censoring(client, store):
    experiment = store.create("shop", "thompson", ["a", "b"], max_pending=100)
    with experiment.batch():
        for step in range(1000):
            experiment.record(experiment.choose(step, ["ab"[step % 2]]).id, step % 20 < 2)
            if step % 25 == 0:
                experiment.record(experiment.choose("bot", ["a"]).id, 1)
                experiment.record(experiment.choose("bot", ["b"]).id, 0)
        for _ in range(105):
            experiment.choose(among=["a"])
    metrics = read_metrics(client)
    assert (metrics["suspicious_sources", "shop"], metrics["censored_decisions", "shop"]) == (1, 5)
    assert [metrics["arm_alarm", arm, "shop"] for arm in "ab"] == [1, 0]


def test_sigterm_lets_a_request_finish_and_closes_sqlite(tmp_path):
    with Store(path := tmp_path / "live.db") as store:
        store.create("news", "thompson", ["a", "b"])
    with start_servers(path, 1) as [(server, address)]:
        httpx2.post(f"{address}{NEWS}/decisions", trust_env=False, timeout=120).raise_for_status()
        with socket.create_connection(("127.0.0.1", httpx2.URL(address).port)) as connection:
            head = POST_HEAD.format(f"{NEWS}/decisions")
            connection.sendall(f"{head}Content-Length: 2\r\nExpect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in connection.recv(1000)
            server.send_signal(signal.SIGTERM)
            time.sleep(1.5)
            connection.sendall(b"{}")
            decision = json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])
        assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)
    assert not (tmp_path / "live.db-wal").exists()
    with Store(shutil.copy(path, tmp_path / "copy.db")) as store:
        assert store.open("news").record(decision["id"], 1.0) == "counted"


@pytest.fixture
def timed_server(monkeypatch):
    """A server with short timeouts and its address."""
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(connections, "SEND_TIMEOUT_SECONDS", 0.3)
    app = FastAPI()

    @app.post("/echo")
    async def echo_body(request: Request):
        return await request.json()

    app.post("/slow")(lambda: time.sleep(1))
    app.post("/large")(lambda: StreamingResponse(bytes(2**20) for _ in range(1000)))
    server = uvicorn.Server(uvicorn.Config(app, http=connections.TimedProtocol, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        yield server, listener.getsockname()
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.mark.parametrize(
    "sent",
    [
        "",
        "\r\n",
        POST_HEAD.format("/echo"),
        POST_HEAD.format("/echo") + "Content-Length: 2\r\n\r\n{",
        POST_HEAD.format("/echo") + "Content-Length: 2\r\n\r\n{}POST /",
    ],
)
def test_a_stalled_request_is_disconnected(timed_server, sent):
    with socket.create_connection(timed_server[1], timeout=4) as connection:
        connection.sendall(sent.encode())
        with suppress(ConnectionResetError):
            assert connection.makefile("rb").read().count(b"200 OK") == sent.count("{}")


def test_a_slow_handler_is_not_interrupted_but_a_stalled_reader_is(timed_server):
    server, address = timed_server
    with socket.create_connection(address, timeout=20) as connection:
        connection.sendall(f"{POST_HEAD.format('/slow')}\r\n".encode())
        assert b"200 OK" in connection.recv(1000)
        connection.sendall(f"{POST_HEAD.format('/large')}\r\n".encode())
        deadline = time.monotonic() + 20
        while server.server_state.connections and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not server.server_state.connections
