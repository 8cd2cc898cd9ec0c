"""OFREP, the Python client and the OpenFeature providers, against a real server."""

import multiprocessing
import re
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import suppress

import httpx2
import pytest
from checks import ROOT
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.track import TrackingEventDetails
from service.support import start_servers

from steadyarm import Client, InputError
from steadyarm.client.openfeature import Provider

FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with start_servers(tmp_path_factory.mktemp("clients") / "db", 1) as [(_, address)]:
        yield address
    api.clear_providers()


@pytest.fixture
def create_experiment(address):
    def create(name, **settings):
        body = {"name": name, "policy": "thompson", "arms": ["calm", "loud"], **settings}
        httpx2.post(f"{address}/experiments", json=body, timeout=300).raise_for_status()
        # The first decision compiles, which takes longer than a client's timeout.
        client = Client(address, name, "fallback", timeout=300)
        assert client.cancel(client.choose("warm-up", idempotency_key="k").id) == "cancelled"
        assert client.record(source="warm-up") == "cancelled"
        return client

    return create


def test_a_digest_is_a_source(create_experiment):
    client = create_experiment("digests", sticky=False)
    assert client.choose(b"\xff\x00").arm != "fallback"
    assert client.record(source=b"\xfe\x00") == "untracked"
    assert client.record(source=b"\xff\x00") == "counted"


def get_summary(address, name):
    return httpx2.get(f"{address}/experiments/{name}", timeout=300).json()


@pytest.mark.parametrize("provider_class", [OFREPProvider, Provider])
def test_providers_are_sticky_and_fall_back(address, create_experiment, provider_class):
    create_experiment(name := provider_class.__name__)
    api.set_provider_and_wait(provider_class(address, timeout=60))
    flags = api.get_client()
    visitors = [EvaluationContext(f"u{index}", {"plan": "free"}) for index in range(20)]
    first = [flags.get_string_details(name, "none", visitor) for visitor in visitors]
    assert [flags.get_string_details(name, "none", visitor) for visitor in visitors] == first
    assert {(each.value, each.variant, each.reason) for each in first} == {
        (arm, arm, "SPLIT") for arm in ("calm", "loud")
    }
    assert get_summary(address, name)["decisions"] == 21
    failures = [
        flags.get_string_details("unknown", "none", visitors[0]),
        flags.get_string_details(name, "none"),
        flags.get_boolean_details(name, False, visitors[0]),
    ]
    assert [(each.value, each.error_code.name) for each in failures] == [
        ("none", "FLAG_NOT_FOUND"),
        ("none", "TARGETING_KEY_MISSING"),
        (False, "TYPE_MISMATCH"),
    ]


def test_track_rewards_the_mapped_experiments(address, create_experiment):
    create_experiment("cart", reward_range=[0, 100], silence="ignore")
    api.set_provider_and_wait(Provider(address, {"order": ["cart", "unknown"]}, timeout=60))
    flags, visitor = api.get_client(), EvaluationContext("u")
    arm = flags.get_string_value("cart", "none", visitor)
    flags.track("cart", visitor)
    for key, value in (("first", 30), ("second", 12), ("second", 12)):
        flags.track("order", visitor, TrackingEventDetails(value, {"key": key}))
    means = {each["name"]: each["mean"] for each in get_summary(address, "cart")["arms"]}
    assert means[arm] == pytest.approx(42)


def test_the_manuals_examples_record_their_rewards(address, create_experiment):
    create_experiment("headline")
    for code in re.findall(r"```py\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL):
        exec(re.sub(r'"http://localhost:8000"', repr(address), code).replace("0.5", "60"), {})
    assert get_summary(address, "headline")["rewards"] == 2


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_client_quotes_names_converts_sources_and_works_after_a_fork(create_experiment):
    client, source = create_experiment("50% off? #1", sticky=True), uuid.UUID(int=7)
    decision = client.choose(source, among=iter(["loud"]), context={"device": "ios"})
    assert (decision.arm, client.choose(str(source))) == ("loud", decision)
    child = multiprocessing.get_context("fork").Process(target=client.record, args=[decision.id])
    child.start()
    child.join()
    assert client.record(decision.id, True) == "duplicate"


@pytest.mark.parametrize("failure", ["connection refused", "silent", "slow", "unknown name"])
def test_client_falls_back_and_logs(address, failure, caplog):
    def send_forever():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n")
            while not is_done.wait(0.02):
                connection.sendall(b" ")

    is_done = threading.Event()
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if failure in ("silent", "slow"):
            listener.listen()
        if failure == "slow":
            threading.Thread(target=send_forever, daemon=True).start()
        url = (
            address if failure == "unknown name" else "http://{}:{}".format(*listener.getsockname())
        )
        client = Client(url, "unknown", "calm", timeout=0.2)
        decision = client.choose("u")
        outcomes = client.record(decision.id, 1), client.record(source="u")
        is_done.set()
    assert (decision, outcomes) == (("untracked", "calm", None), ("untracked", None))
    assert [record.name for record in caplog.records] == ["steadyarm.client"] * 2


@pytest.mark.parametrize("arguments", [{"url": "localhost"}, {"timeout": 0}, {"token": "a\n"}])
def test_client_rejects_invalid_settings(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        Client(**{"url": "http://localhost", "experiment": "x", "fallback": "a"} | arguments)


def test_client_loads_no_numerical_library():
    code = "import sys, steadyarm; steadyarm.Client; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bulk_evaluation_makes_one_decision_and_has_an_entity_tag(client):
    body = {"context": {"targetingKey": "u"}}
    first = client.post(FLAGS, json=body)
    assert [flag["key"] for flag in first.json()["flags"]] == ["news"]
    headers = {"If-None-Match": first.headers["ETag"]}
    assert client.post(FLAGS, json=body, headers=headers).status_code == 304
    summary = client.patch("/experiments/news", json={"state": "concluded", "winner": "b"}).json()
    (flag,) = client.post(FLAGS, json=body, headers=headers).json()["flags"]
    assert (flag["value"], flag["reason"], summary["decisions"]) == ("b", "STATIC", 1)


@pytest.mark.parametrize("path", [FLAGS, f"{FLAGS}/news"])
@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("{", "PARSE_ERROR"),
        ("", "TARGETING_KEY_MISSING"),
        ('{"context": {"targetingKey": ""}}', "TARGETING_KEY_MISSING"),
        ('{"context": {"targetingKey": []}}', "INVALID_CONTEXT"),
    ],
)
def test_an_invalid_evaluation_has_the_protocols_error(client, path, content, code):
    response = client.post(path, content=content)
    assert (response.status_code, response.json()["errorCode"]) == (400, code)
    assert response.json()["errorDetails"]
