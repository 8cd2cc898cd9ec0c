import re
import socket
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient

from steadyarm import InputError
from steadyarm.service import Tokens, create_app, server

TRAFFIC_TOKEN, ADMIN_TOKEN = "traffic-0123456789", "admin-0123456789"
DECISIONS = "/experiments/news/decisions"


def create_auth_header(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture
def auth_client(store):
    store.create("news", "thompson", ["a", "b"])
    with TestClient(create_app(store, Tokens(TRAFFIC_TOKEN, ADMIN_TOKEN))) as client:
        yield client


def test_every_endpoint_except_health_requires_a_token_of_its_role(auth_client):
    paths, traffic_routes = auth_client.get("/openapi.json").json()["paths"], set()
    assert auth_client.get("/health").status_code == 200
    for route in paths.keys() - {"/health"}:
        for method in paths[route]:
            path = re.sub("{.*?}", "news", route)
            missing, invalid, traffic, admin = (
                auth_client.request(method, path, headers=headers).status_code
                for headers in (
                    {},
                    create_auth_header(ADMIN_TOKEN[:-1]),
                    create_auth_header(TRAFFIC_TOKEN),
                    create_auth_header(ADMIN_TOKEN),
                )
            )
            assert (missing, invalid, admin in (401, 403)) == (401, 401, False), route
            if traffic != 403:
                traffic_routes.add(route.rpartition("{name}")[2])
    assert traffic_routes == {
        *("/decisions", "/decisions/batch", "/rewards", "/rewards/batch", "/cancellations"),
        *("/allocations", "/slot-allocations", "/clicks", "/metrics"),
        *("/ofrep/v1/evaluate/flags", "/ofrep/v1/evaluate/flags/{key}"),
    }


def test_basic_auth_is_accepted_for_get_only(auth_client):
    assert "Basic" in auth_client.get("/experiments/news/page").headers["www-authenticate"]
    assert auth_client.get("/experiments/news/page", auth=("", ADMIN_TOKEN)).status_code == 200
    assert auth_client.post(DECISIONS, auth=("", ADMIN_TOKEN)).status_code == 401


def test_admin_endpoints_are_disabled_with_only_a_traffic_token(store):
    with TestClient(create_app(store, Tokens(TRAFFIC_TOKEN)), "http://localhost") as client:
        assert client.get("/experiments", headers=create_auth_header("")).status_code == 401
        assert (
            client.get("/experiments", headers=create_auth_header(TRAFFIC_TOKEN)).status_code == 403
        )


def test_without_tokens_a_foreign_origin_or_host_is_rejected(client):
    for headers in ({"origin": "https://other.test"}, {"origin": "null"}, {"host": "other.test"}):
        assert client.post(DECISIONS, headers=headers).status_code == 403
    for headers in ({"origin": "http://localhost"}, {"host": "[::1]:80"}, {"host": "127.0.0.1:1"}):
        assert client.post(DECISIONS, headers=headers).status_code == 200


@pytest.mark.parametrize(
    "tokens", [("short", None), (None, ""), (ADMIN_TOKEN, ADMIN_TOKEN), ("é" * 20, None)]
)
def test_a_weak_or_shared_token_is_rejected(tokens):
    with pytest.raises(InputError, match="token"):
        Tokens(*tokens)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "other.test"])
def test_a_non_loopback_address_is_rejected_without_a_token(command, monkeypatch, host):
    monkeypatch.setattr(server, "_create_listener", lambda *_: pytest.fail("Listener created."))
    result = command("serve", "--host", host)
    assert (result.status, "needs a token" in result.err) == (2, True)


def test_a_port_in_use_is_an_error(command, sqlite_url):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = command("serve", "--db", sqlite_url, "--port", listener.getsockname()[1])
    assert (result.status, "cannot be used" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("package", "subcommand"),
    [
        ("fastapi", "serve --port 0"),
        ("sqlalchemy", "backup b.db"),
        ("sqlalchemy", "export e e.csv"),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it(sqlite_url, package, subcommand):
    # A lazy import is resolved once per process, so this needs a new process.
    script = f"import sys; sys.modules['{package}'] = None; from steadyarm.cli import main; main()"
    arguments = [sys.executable, "-c", script, *subcommand.split(), "--db", sqlite_url]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert (result.returncode, 'pip install ".[serve]"' in result.stderr) == (2, True)
