"""The console's authorization, errors and wording, without a browser."""

import copy
import html
import re

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from live.support import run_rounds

from steadyarm.service import Tokens, create_app
from steadyarm.service.console import create_console_router
from steadyarm.storage.schema import logs

TRAFFIC_TOKEN, ADMIN_TOKEN = "traffic-0123456789", "admin-0123456789"
BROWSER_HEADERS = {"accept": "text/html", "sec-fetch-site": "same-origin"}
PAGE = "/experiments/news/page"
VALID_FORM = {"name": "new", "arms": "a\r\nb", "policy": "thompson", "floor": "0"}
VALID_FORM |= {"window": "2", "low": "0", "high": "5"}


@pytest.fixture
def console(client):
    client.headers.update(BROWSER_HEADERS)
    return client


def get_text(response):
    body = response.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", body)).split())


def test_every_route_requires_the_admin_token(store):
    store.create("news", "thompson", ["a", "b"])
    app = create_app(store, Tokens(TRAFFIC_TOKEN, ADMIN_TOKEN))
    with TestClient(app, headers=BROWSER_HEADERS) as client:
        for route in create_console_router(store).routes:
            request = *route.methods, route.path.format(name="news", action="pause")
            for password in (None, "", TRAFFIC_TOKEN, ADMIN_TOKEN[:-1]):
                auth = None if password is None else ("user", password)
                response = client.request(*request, auth=auth)
                assert response.status_code == 401
                assert response.headers["www-authenticate"].startswith("Basic")
            traffic, admin = (
                client.request(*request, headers={"authorization": f"Bearer {token}"})
                for token in (TRAFFIC_TOKEN, ADMIN_TOKEN)
            )
            assert traffic.status_code == 403
            assert admin.status_code in (200, 422), request
            assert client.request(*request, auth=("", ADMIN_TOKEN)).text == admin.text


def test_a_traffic_token_alone_leaves_the_console_closed(store):
    with TestClient(create_app(store, Tokens(TRAFFIC_TOKEN)), "http://localhost") as client:
        for password in ("", TRAFFIC_TOKEN):
            assert client.get("/", auth=("", password)).status_code == 401


def test_without_tokens_a_foreign_host_is_rejected(console):
    assert console.get("/", headers={"host": "other.test"}).status_code == 403


@pytest.mark.parametrize("tokens", [None, Tokens(admin=ADMIN_TOKEN)])
def test_without_fetch_metadata_origin_must_match_host(store, tokens):
    experiment = store.create("news", "thompson", ["a", "b"])
    with TestClient(create_app(store, tokens), "http://localhost") as client:
        client.auth = ("", ADMIN_TOKEN)
        for origin in (None, "null", "http://other.test", "http://localhost:1", "http://localhost"):
            assert experiment.summary().state == "running"
            headers = {"origin": origin} if origin else {}
            client.post(f"{PAGE}/pause", data={"confirmed": "", "arm": "0"}, headers=headers)
    assert experiment.summary().state == "paused"


def test_links_and_redirects_stay_below_a_mount(store):
    outer = FastAPI()
    outer.mount("/tools/bandits", create_app(store))
    with TestClient(outer, "http://localhost", headers=BROWSER_HEADERS) as client:
        response = client.post("/tools/bandits/new", data=VALID_FORM)
    assert response.url.path == "/tools/bandits/experiments/new/page"
    root_link = re.search('href="([^"]*)">Experiments', response.text)[1]
    assert response.url.join(root_link).path == "/tools/bandits/"


def test_an_unreadable_experiment_does_not_hide_the_others_and_can_be_deleted(console, store):
    store.create("broken", "thompson", ["a", "b"])
    with store.database.connect() as connection:
        connection.execute(logs.update().filter_by(name="broken").values(config="{"))
        connection.commit()
    store._replicas.clear()
    assert re.search("broken Unreadable .* news Running", get_text(console.get("/")))
    assert console.get("/experiments/broken/page").status_code == 500
    assert "cannot be undone" in console.post("/experiments/broken/page/delete").text
    assert store.names() == ["broken", "news"]
    console.post("/experiments/broken/page/delete", data={"confirmed": "true"})
    assert store.names() == ["news"]


def test_an_error_is_a_page_for_browsers_and_json_otherwise(console):
    page = console.get("/experiments/<b>/page")
    other = console.get("/experiments/<b>/page", headers={"accept": "*/*"})
    assert (page.status_code, other.status_code) == (404, 404)
    assert other.json()["detail"] in get_text(page)
    assert page.headers["x-frame-options"] == "DENY"


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("name", "news", "is taken"),
        ("name", 'a/"b', "without a slash"),
        ("arms", "a\r\na", "twice"),
        ("arms", "", "1 to 100,000 names"),
        ("policy", "thomson", 'Did you mean "thompson"'),
        ("floor", "10%", "must be a number"),
        ("floor", "nan", "finite"),
        ("window", "0", "above 0"),
        ("window", "1e308", "finite"),
        ("low", "", "must be a number"),
        ("high", "-1", "above 0"),
        ("horizon", "1.5", "whole number"),
    ],
)
def test_an_invalid_field_is_kept_beside_its_error(console, store, field, value, message):
    response = console.post("/new", data=VALID_FORM | {field: value})
    errors = dict(re.findall(r'id="(\w+)-error"[^>]*>(.*?)</p>', response.text))
    assert (response.status_code, list(errors), store.names()) == (422, [field], ["news"])
    assert message in html.unescape(errors[field])
    kept = f">{value}</textarea>" if field == "arms" else f'value="{value}" id="{field}"'
    assert kept in html.unescape(response.text)


def test_creation_converts_hours_and_applies_the_reward_range(console, store):
    console.post("/new", data=VALID_FORM)
    settings = store.open("new")._state.settings
    assert (settings.window, settings.reward_range, settings.sticky) == (7200, (0, 5), False)


@pytest.mark.parametrize(
    ("action", "fields", "message"),
    [
        ("conclude", {}, "Select the arm"),
        ("pause", {"arm": "-1"}, "Select the arm"),
        ("floor", {"floor": "70"}, "add up to 140%"),
        ("revoke", {"fingerprint": "<b>"}, "'<b>' is not one"),
    ],
)
def test_an_invalid_action_changes_nothing(console, store, action, fields, message):
    before = store.open("news").summary()
    response = console.post(f"{PAGE}/{action}", data={"confirmed": "true", **fields})
    assert (response.status_code, store.open("news").summary()) == (422, before)
    assert message in get_text(response)


def test_an_inexact_revocation_requires_a_second_confirmation(console, store):
    experiment = store.create("small", "thompson", ["a", "b"], max_sources=1)
    experiment.choose("bot")
    fields = {"confirmed": "", "fingerprint": experiment.summary().busiest_sources[0].fingerprint}
    experiment.choose("evicts the bot")
    assert "Revoke partly" in console.post("/experiments/small/page/revoke", data=fields).text
    console.post("/experiments/small/page/revoke", data=fields | {"partly": "on"})
    assert experiment.record(experiment.choose("bot").id, 1) == "revoked"


@pytest.mark.parametrize(
    ("rates", "round_count", "sentence"),
    [
        ({"a": 0.1}, 10, "only one active arm"),
        ({"a": 0.0, "b": 0.0}, 10, "not enough rewards"),
        (
            {"a": 0.0, "b": 1.0},
            4,
            "“b” is ahead, but its lead over “a” could still be sampling error",
        ),
        ({"a": 0.1, "b": 0.5}, 1000, "“b” is the winner"),
    ],
)
def test_the_verdict_is_stated_in_words(console, store, rates, round_count, sentence):
    experiment = store.create("test", "thompson", rates, floor=0.5, seed=1)
    with experiment.batch():
        run_rounds(experiment, rates, round_count)
    assert sentence in get_text(console.get("/experiments/test/page"))


def test_equivalence_is_stated_in_words(console, store, monkeypatch):
    experiment = store.open("news")
    verdict = copy.replace(experiment.get_verdict(), status="equivalent")
    monkeypatch.setattr(experiment, "get_verdict", lambda: verdict)
    assert "No arm earns 5% more than another" in get_text(console.get(PAGE))
    assert "About the same" in get_text(console.get("/"))
