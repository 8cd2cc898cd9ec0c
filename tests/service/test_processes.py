import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest
from service.support import start_servers

from steadyarm.live.stored import Store

NEWS = "/experiments/news"
CLIENT_COUNT = 8


@pytest.fixture
def client():
    with httpx2.Client(timeout=120, trust_env=False) as client:
        yield client


def post(client, address, call, **body):
    return client.post(f"{address}{NEWS}/{call}", json=body).raise_for_status().json()


def send_250_rewards(client, local_address, remote_address):
    """Each goes to the remote server first, and is then repeated to the local one."""
    for _ in range(25):
        decisions = post(client, local_address, "decisions/batch", decisions=[{}] * 10)["decisions"]
        rewards = [{"id": decision["id"], "reward": 1} for decision in decisions]
        for address, status in ((remote_address, "counted"), (local_address, "duplicate")):
            results = post(client, address, "rewards/batch", rewards=rewards)["rewards"]
            assert {result["status"] for result in results} == {status}


def kill_under_load(client, server, address):
    """The ids of the decisions that were acknowledged, and of the rewards."""
    decided, rewarded, under_load = [], [], threading.Event()

    def send(_):
        try:
            with suppress(httpx2.TransportError):
                while True:
                    decided.append(decision_id := post(client, address, "decisions")["id"])
                    post(client, address, "rewards", id=decision_id, reward=1)
                    rewarded.append(decision_id)
                    if len(rewarded) >= 100:
                        under_load.set()
        finally:
            under_load.set()

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        senders = pool.map(send, range(CLIENT_COUNT))
        under_load.wait()
        server.kill()
        list(senders)
    return decided, rewarded


def test_two_servers_share_one_count_and_kill_9_loses_nothing_acknowledged(url, client):
    with Store(url) as store:
        store.create("news", "thompson", ["a", "b"])

    with (
        start_servers(url, 2) as [(killed_server, first), (_, second)],
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(send_250_rewards, [client] * 4, [first, second] * 2, [second, first] * 2))
        summary = client.get(first + NEWS).json()
        assert summary["decisions"] == summary["rewards"] == 1000
        assert client.get(second + NEWS).json() == summary

        decided, rewarded = kill_under_load(client, killed_server, first)
        # An interrupted commit may or may not be stored. The next write resolves it.
        post(client, second, "decisions")
        surviving_count = client.get(second + NEWS).json()["rewards"]

    with Store(url) as store, (experiment := store.open("news")).batch():
        assert experiment.summary().rewards == surviving_count
        outcomes = {decision_id: experiment.record(decision_id, 1) for decision_id in decided}
    assert 100 <= len(rewarded) <= surviving_count - 1000 <= len(rewarded) + CLIENT_COUNT
    assert {outcomes[decision_id] for decision_id in rewarded} == {"duplicate"}
