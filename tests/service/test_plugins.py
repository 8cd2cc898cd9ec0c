"""`steadyarm serve --plugin` with a defective policy."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
from service.support import start_servers

PLUGIN = """
import numpy as np
import steadyarm as sa

class Defective(sa.Policy):
    totals: sa.Floats

    def start(self, game):
        self.totals = np.zeros(game.arms)

    def choose(self, random):
        return 0

    def learn(self, arm, reward, receipt):
        {statement}
"""


@contextmanager
def serve_policy(directory, statement):
    """Yield a server and a client of its experiment, whose policy's `learn` is `statement`."""
    (plugin := directory / "defective.py").write_text(PLUGIN.format(statement=statement))
    with (
        start_servers(directory / "experiments.db", 1, "--plugin", plugin) as [(server, address)],
        httpx2.Client(base_url=address, timeout=120, trust_env=False) as client,
    ):
        body = {"name": "news", "policy": "defective", "arms": ["a", "b"]}
        client.post("/experiments", json=body).raise_for_status()
        yield server, client


def request_decision(client):
    return client.post("/experiments/news/decisions").raise_for_status().json()["id"]


def post_reward(client, decision_id, reward, **options):
    body = {"id": decision_id, "reward": reward}
    return client.post("/experiments/news/rewards", json=body, **options)


def test_sigint_stops_the_server_during_an_infinite_loop(tmp_path):
    with (
        ThreadPoolExecutor() as pool,
        serve_policy(tmp_path, "while reward >= 0: self.totals[arm] += 1") as (server, client),
    ):
        blocked_request = pool.submit(post_reward, client, request_decision(client), 1)
        with pytest.raises(TimeoutError):
            blocked_request.result(timeout=2)
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=60)
    assert server.returncode == 130
    assert blocked_request.exception() or blocked_request.result().is_server_error


def test_an_index_error_gives_a_json_500_and_the_service_continues(tmp_path):
    with serve_policy(tmp_path, "self.totals[int(100 * reward)] += 1") as (server, client):
        decision_id = request_decision(client)
        response = post_reward(client, decision_id, 1)
        assert response.status_code == 500
        assert "server log" in response.json()["detail"]
        assert post_reward(client, decision_id, 0).json()["counted"]
        request_decision(client)
        summary = client.get("/experiments/news").json()
        assert (summary["decisions"], summary["rewards"]) == (2, 1)
        server.send_signal(signal.SIGINT)
        assert "Defective.learn" in server.communicate(timeout=60)[1]
