import subprocess
import sys

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from service.support import read_metrics

from steadyarm.live.stored import Store
from steadyarm.service import create_app

NEWS = "/experiments/news"
JSON_HEADERS = {"content-type": "application/json"}


def request_decision(client, **body):
    return client.post(f"{NEWS}/decisions", json=body).json()


def test_a_repeated_reward_succeeds_and_is_marked_as_a_duplicate(client):
    decision = client.post(f"{NEWS}/decisions").json()
    assert decision["probability"] == pytest.approx(0.5, abs=0.002)
    body = {"id": decision["id"], "reward": 1}
    responses = [client.post(f"{NEWS}/rewards", json=body) for _ in range(2)]
    assert [(response.status_code, response.json()) for response in responses] == [
        (200, {"status": "counted", "counted": True, "duplicate": False}),
        (200, {"status": "duplicate", "counted": False, "duplicate": True}),
    ]
    summary = client.get(NEWS).json()
    assert (summary["decisions"], summary["rewards"], summary["alarms"]) == (1, 1, [])
    assert summary["not_counted"]["duplicate"] == 1
    assert [arm["name"] for arm in summary["arms"] if arm["mean"] == 1] == [decision["arm"]]


def test_rewards_are_updated_and_sources_revoked_in_bulk(client):
    ids = [client.post(f"{NEWS}/decisions", json={"source": x}).json()["id"] for x in "xyz"]
    bodies = [{"id": each, "reward": 0.5, "mode": "add", "key": "order"} for each in [*ids, ids[0]]]
    statuses = [client.post(f"{NEWS}/rewards", json=body).json()["status"] for body in bodies]
    assert statuses == ["counted"] * 3 + ["duplicate"]
    for fields in ({"mode": "add"}, {"key": "order"}):
        response = client.post(f"{NEWS}/rewards", json={"id": ids[0], "reward": 0, **fields})
        assert (response.status_code, "key" in response.json()["detail"]) == (422, True)
    response = client.post(f"{NEWS}/revocations", json={"source": ["x", "y", "typo"]})
    assert response.json() == {"rewards_undone": 2, "unknown_sources": 1}
    assert client.get(f"{NEWS}/verdict").json()["status"] == "undecided"
    assert client.get(f"{NEWS}/verdict?confidence=2").status_code == 422


def test_a_batch_returns_a_result_or_an_error_per_item(client):
    requests = [{}, {"among": ["z"]}, {"among": ["b"], "source": 17}]
    responses = client.post(f"{NEWS}/decisions/batch", json={"decisions": requests}).json()
    first, rejected, last = responses["decisions"]
    assert (last["arm"], "among" in rejected["detail"]) == ("b", True)
    rewards = [{"id": item, "reward": 0} for item in (first["id"], "forged", first["id"])]
    responses = client.post(f"{NEWS}/rewards/batch", json={"rewards": rewards}).json()
    assert [item.get("status") for item in responses["rewards"]] == ["counted", None, "duplicate"]
    cancelled = client.post(f"{NEWS}/cancellations", json={"id": last["id"]})
    assert cancelled.json() == {"status": "cancelled"}


@pytest.mark.parametrize("media_type", ["application/json", "application/x+json"])
def test_a_malformed_item_is_rejected_by_field_and_the_rest_are_processed(client, media_type):
    def post_batch(kind, items):
        headers = {"content-type": media_type}
        return client.post(f"{NEWS}/{kind}/batch", json={kind: items}, headers=headers).json()[kind]

    *rejected, decision = post_batch("decisions", [{"sorce": 1}, {"among": "a"}, None, {}])
    rewards = [{"id": decision["id"], "reward": reward} for reward in ("1", 1)]
    *rejected_rewards, recorded = post_batch("rewards", [{"reward": 1}, *rewards])
    fields = [item["detail"].partition(":")[0] for item in rejected + rejected_rewards]
    assert fields == ["sorce", "among", "item", "id", "reward"]
    assert recorded["counted"]


def test_thresholds_may_share_their_winners_and_need_a_context(client):
    experts = {"winners": ["x", "y"], "cuts": [0.5]}
    body = {"name": "slot", "advertisers": ["x", "y"], "experts": experts, "horizon": 10**6}
    assert client.post("/auctions", json=body).status_code == 201
    bids = {"bids": {"x": 0.4, "y": 0.25}}
    assert client.post("/auctions/slot/allocations", json=bids | {"context": 0.7}).is_success
    assert "is missing" in client.post("/auctions/slot/allocations", json=bids).json()["detail"]


def test_arms_are_added_and_removed_and_a_source_is_revoked(client):
    assert client.post(f"{NEWS}/arms", json={"name": "50/50 off"}).status_code == 204
    decision = request_decision(client, among=["50/50 off"], source="crawler")
    assert client.delete(f"{NEWS}/arms/50%2F50%20off").status_code == 204
    response = client.post(f"{NEWS}/rewards", json={"id": decision["id"], "reward": 1})
    assert response.json()["counted"]
    revoked = client.post(f"{NEWS}/revocations", json={"source": "crawler"})
    assert revoked.json() == {"rewards_undone": 1}
    summary = client.get(NEWS).json()
    assert (summary["rewards"], summary["arms"][2]["active"]) == (0, False)


BAD_REQUESTS = [
    ("/experiments", '{"name": "news", "policy": "thompson", "arms": ["a"]}', 409, "name"),
    ("/experiments", '{"name": "a/b", "arms": ["a"]}', 422, "name"),
    ("/experiments", '{"name": "x"}', 422, "arms"),
    ("/experiments", '{"name": "x", "arms": ["a", "a"]}', 422, "arms"),
    ("/experiments", '{"name": "x", "arms": ["\\ud800"]}', 422, "arms"),
    ("/experiments", '{"name": "x", "arms": ["a"], "polcy": "ucb1"}', 422, "polcy"),
    ("/experiments", '{"name": "x", "arms": ["a"], "policy": "thomson"}', 422, "policy"),
    ("/experiments", '{"name": "x", "arms": ["a"], "policy": "barbar"}', 422, "horizon"),
    ("/experiments", '{"name": "x", "arms": ["a"], "floor": 2}', 422, "floor"),
    ("/experiments/nwes/decisions", "{}", 404, "nwes"),
    ("/experiments/%00/decisions", "{}", 404, "name"),
    (f"{NEWS}/decisions", '{"sorce": "x"}', 422, "sorce"),
    (f"{NEWS}/decisions", '{"source": ["x"]}', 422, "source"),
    (f"{NEWS}/decisions", '{"source": "%s"}' % ("x" * 1001), 422, "source"),
    (f"{NEWS}/decisions", '{"source": "%s"}' % ("x" * 2**20), 413, "body"),
    (f"{NEWS}/decisions", '{"among": []}', 422, "among"),
    (f"{NEWS}/decisions", '{"among": ', 400, "body"),
    (f"{NEWS}/decisions", "[" * 100_000, 400, "body"),
    (f"{NEWS}/decisions/batch", '{"decisions": [%s{}]}' % ("{}," * 1000), 422, "decisions"),
    (f"{NEWS}/rewards", '{"id": "forged", "reward": 1}', 404, "id"),
    (f"{NEWS}/rewards", '{"reward": 1}', 422, "id"),
    *[
        (f"{NEWS}/rewards", f'{{"id": "ID", "reward": {reward}}}', 422, "reward")
        for reward in ("NaN", "Infinity", "1e999", "1e6", "-1", '"0.9"', "null", "9" * 400)
    ],
    (f"{NEWS}/rewards/batch", '{"rewrds": [{"id": "ID", "reward": 1}]}', 422, "rewrds"),
    (f"{NEWS}/revocations", "{}", 422, "source"),
    (f"{NEWS}/revocations", '{"fingerprint": "x"}', 422, "fingerprint"),
]


def test_a_bad_request_gets_a_4xx_that_names_the_field_and_changes_nothing(client):
    decision, before = request_decision(client), client.get(NEWS).json()
    for path, body, status, field in BAD_REQUESTS:
        response = client.post(
            path, content=body.replace("ID", decision["id"]), headers=JSON_HEADERS
        )
        assert (response.status_code, field in response.json()["detail"]) == (status, True), body[
            :80
        ]
    assert client.post(f"{NEWS}/decisions", data={"source": "x"}).status_code == 415
    assert (client.get(NEWS).json(), client.get("/experiments").json()) == (before, ["news"])


def test_a_spec_string_imports_nothing(client, tmp_path, monkeypatch):
    (tmp_path / "unimported.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    for spec in ("unimported.Policy", "unimported:Policy", "thompson:estimator=unimported.Mean"):
        body = {"name": "x", "arms": ["a"], "policy": spec}
        assert client.post("/experiments", json=body).status_code == 422
    assert "unimported" not in sys.modules


def test_health_metrics_and_openapi_describe_the_service(client):
    client.post(f"{NEWS}/rewards", json={"id": request_decision(client)["id"], "reward": 1})
    metrics = read_metrics(client)
    assert metrics["decisions_total", "news"] == 1
    assert metrics["rewards", "counted", "news"] == 1
    assert metrics["request_seconds_count", "/experiments/{name}/rewards", "200"] == 1
    client.get(NEWS)
    assert read_metrics(client)["request_seconds_count", "/experiments/{name}", "200"] == 1
    assert client.get("/health").json() == {"status": "ok"}
    openapi = client.get("/openapi.json").json()
    assert "/experiments/{name}/decisions" in openapi["paths"]
    parameters = openapi["paths"]["/experiments/{name}/decisions"]["post"]["parameters"]
    assert (parameters[1]["name"], parameters[1]["in"]) == ("idempotency-key", "header")
    assert openapi["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


def test_a_mounted_application_serves_traffic_and_reports_invalid_bodies(client, store):
    (outer := FastAPI()).mount("/bandits", create_app(store))
    with TestClient(outer, "http://localhost/bandits") as mounted:
        assert request_decision(mounted, among=["b"])["arm"] == "b"
        assert request_decision(mounted, sorce=1)["detail"].startswith("sorce")


def test_the_server_imports_no_fastapi_before_it_serves_traffic(sqlite_url):
    script = (
        "import sys; from steadyarm.service.http_server import HttpServer, Store, Tokens; "
        "HttpServer(Store(sys.argv[1]), Tokens()); assert 'fastapi' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, sqlite_url], check=True)


def test_a_deleted_database_gives_503_and_no_acknowledgement(client, tmp_path):
    decision = request_decision(client)
    (tmp_path / "experiments.db").unlink()
    response = client.post(f"{NEWS}/rewards", json={"id": decision["id"], "reward": 1})
    assert response.status_code == client.get("/health").status_code == 503
    assert str(tmp_path) not in response.text
    assert read_metrics(client)["up",] == 0


@pytest.mark.parametrize(
    ("experts", "context"),
    [(None, None), ({"winners": [["ash", "birch"], ["birch", "ash"]], "cuts": [[1], [2]]}, 1.5)],
)
def test_an_auction_charges_a_click_once_across_a_restart(sqlite_url, client, experts, context):
    body = {"name": "slot", "advertisers": ["ash", "birch"], "experts": experts, "horizon": 10**6}
    assert client.post("/auctions", json=body).status_code == 201
    bids, charged = {"bids": {"ash": 0.4, "birch": 0.25}, "context": context}, 0.0
    for _ in range(40):
        allocation = client.post("/auctions/slot/allocations", json=bids).json()
        click = client.post("/auctions/slot/clicks", json={"id": allocation["id"]}).json()
        assert (click["status"], click["charge"]) == ("counted", allocation["price"])
        charged += click["charge"]
    assert client.post("/auctions/slot/clicks", json={"id": "forged"}).status_code == 404
    assert client.post("/auctions/slot/allocations", json={"bids": {"ash": -1}}).status_code == 422
    with Store(sqlite_url) as store, TestClient(create_app(store), "http://localhost") as restarted:
        retry = restarted.post("/auctions/slot/clicks", json={"id": allocation["id"]}).json()
        accounts = restarted.get("/auctions/slot").json()
    assert (retry["status"], retry["charge"]) == ("duplicate", 0.0)
    assert accounts == client.get("/auctions/slot").json()
    assert sum(account["charged"] for account in accounts.values()) == pytest.approx(charged)
