import csv

import pytest
from fastapi.testclient import TestClient

from steadyarm.live.stored import Store
from steadyarm.service import create_app
from steadyarm.storage import maintenance

PATH = "/auctions/page"
CONFIG = {
    "name": "page",
    "advertisers": ["x1", "x2", "y"],
    "mechanism": "ucb",
    "owners": {"x1": "x", "x2": "x"},
    "reserve_price": 0.4,
}


@pytest.fixture
def connect(tmp_path):
    """Each call starts another server on the same database."""
    stores = []

    def create_client():
        stores.append(Store(tmp_path / "auctions.db"))
        return TestClient(create_app(stores[-1]), "http://localhost")

    yield create_client
    for store in stores:
        store.close()


@pytest.mark.parametrize("events_per_snapshot", [3, 1000])
def test_every_change_reaches_another_server(connect, monkeypatch, tmp_path, events_per_snapshot):
    monkeypatch.setattr(maintenance, "EVENTS_PER_SNAPSHOT", events_per_snapshot)
    client, bids = connect(), {"x1": 3, "x2": 2, "y": 1}

    def allocate_and_click(source):
        body = {"bids": bids, "source": source}
        decision = client.post(f"{PATH}/allocations", json=body).json()
        return client.post(f"{PATH}/clicks", json={"id": decision["id"]}).json()

    assert client.post("/auctions", json=CONFIG).status_code == 201
    assert allocate_and_click("crawler-17") == {
        "status": "counted",
        "advertiser": "x1",
        "charge": 1,
    }
    for method, path, body in [
        ("POST", "advertisers", {"name": "a/b", "owner": "z", "paused": True}),
        ("PATCH", "advertisers/a%2Fb", {"state": "active"}),
        ("PATCH", "advertisers/x1", {"state": "paused"}),
        ("DELETE", "advertisers/x2", None),
        ("PUT", "spending-caps/z", {"amount": 7.5}),
        ("PUT", "spending-caps/y", {"amount": 1}),
        ("DELETE", "spending-caps/y", None),
    ]:
        assert client.request(method, f"{PATH}/{path}", json=body).status_code == 204
    bids = {"y": 0.1, "a/b": 5}
    assert allocate_and_click("visitor")["charge"] == 0.4
    revocation = client.post(f"{PATH}/revocations", json={"source": "crawler-17"})
    assert revocation.json() == {"clicks_credited": 1}
    assert allocate_and_click("crawler-17")["status"] == "revoked"
    assert client.delete(f"{PATH}/ledger?stop=1").status_code == 204
    no_fill = client.post(f"{PATH}/allocations", json={"bids": {"y": 0, "a/b": 0}}).json()
    assert (no_fill["id"], no_fill["winner"]) == (None, None)

    other = connect()
    for path in ("", "/status", "/ledger"):
        assert other.get(PATH + path).text == client.get(PATH + path).text
    status = other.get(f"{PATH}/status").json()
    assert status["advertisers"]["a/b"] == {"owner": "z", "state": "active", "charged": "0.4"}
    assert status["spending_caps"] == {"z": "7.5"}
    page = other.get(f"{PATH}/ledger?limit=2")
    rows = csv.DictReader(page.content.decode("utf-8-sig").splitlines())
    assert [row["kind"] for row in rows] == ["charge", "credit-revoked"]
    assert page.links["next"]["url"] == "ledger?start=3&limit=2"
    assert not any(b"crawler-17" in path.read_bytes() for path in tmp_path.iterdir())


def test_slots_are_allocated_and_invalid_requests_change_nothing(connect):
    client, body = connect(), {"bids": {"x1": 3, "x2": 0, "y": 1}}
    client.post("/auctions", json=CONFIG | {"position_effects": [1, 0.5, 0.2]}).raise_for_status()
    decisions = client.post(f"{PATH}/slot-allocations", json=body).json()["decisions"]
    assert [(each["winner"], each["price"]) for each in decisions] == [("x1", 0.7), ("y", 0.4)]
    before = client.get(f"{PATH}/status").json()
    for method, path, content, message in [
        ("POST", "allocations", body, "several slots"),
        ("POST", "advertisers", {"name": "y"}, "exists already"),
        ("PATCH", "advertisers/y", {"state": "removed"}, "state"),
        ("DELETE", "advertisers/w", None, "Unknown advertiser"),
        ("PUT", "spending-caps/x", {"amount": -1}, "at least 0"),
        ("PUT", "spending-caps/x", {"amount": "1,5"}, "must be a number"),
        ("POST", "revocations", {}, "exactly one"),
        ("GET", "ledger?start=-1", None, "start"),
        ("DELETE", "ledger?stop=9", None, "stop"),
    ]:
        response = client.request(method, f"{PATH}/{path}", json=content)
        assert response.status_code == 422
        assert message in response.json()["detail"]
    assert connect().get(f"{PATH}/status").json() == before


def test_auction_is_listed_and_keeps_exact_caps(connect):
    client, cap = connect(), "12345678901.123456789"
    client.post("/auctions", json=CONFIG | {"spending_caps": {"x": cap}}).raise_for_status()
    client.put(f"{PATH}/spending-caps/y", json={"amount": cap}).raise_for_status()
    assert client.get("/auctions").json() == ["page"]
    assert connect().get(f"{PATH}/status").json()["spending_caps"] == {"x": cap, "y": cap}
