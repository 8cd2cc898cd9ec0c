"""The console in Chromium, with JavaScript disabled unless a test needs it."""

import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from fastapi.responses import HTMLResponse
from live.support import record_reward, run_rounds
from playwright.sync_api import sync_playwright
from service.support import find_program

from steadyarm.policies import Thompson
from steadyarm.service import Tokens, create_app

TOKEN = "admin-0123456789"
MARKUP = '<img src=x onerror="document.title=1"></title>'
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def serve_in_thread(app, **options):
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http{'s' if options else ''}://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def serve_behind_tls_proxy(app, directory):
    """Like a proxy, this terminates TLS, removes the prefix /tools and rewrites Host."""
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    command = [find_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=localhost"]
    command += ["-newkey", "rsa:2048", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)

    async def forward_request(scope, receive, send):
        assert scope["path"].startswith("/tools/")
        headers = dict(scope["headers"]) | {b"host": b"localhost:8000"}
        changes = {"scheme": "http", "path": scope["path"].removeprefix("/tools")}
        await app(scope | changes | {"headers": list(headers.items())}, receive, send)

    return serve_in_thread(forward_request, ssl_keyfile=key, ssl_certfile=certificate)


@pytest.fixture(scope="module")
def browser():
    chromium = find_program("chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def context(browser):
    with browser.new_context(
        http_credentials={"username": "", "password": TOKEN},
        java_script_enabled=False,
        ignore_https_errors=True,
    ) as context:
        yield context


@pytest.fixture
def page(context, store):
    """A page at the console's root. It must request nothing from any other origin."""
    with serve_in_thread(create_app(store, Tokens(admin=TOKEN))) as address:
        page, urls = context.new_page(), []
        page.on("request", lambda request: urls.append(request.url))
        page.goto(address)
        yield page
        assert all(url.startswith(address) for url in urls)


def click(page, label):
    with page.expect_navigation():
        page.locator("main").locator("a, button").get_by_text(label, exact=True).first.click()


def test_the_experiment_page_shows_traffic_estimates_sources_and_alarms(page, store, monkeypatch):
    experiment = store.create("news <b>", "thompson", ["plain", MARKUP], seed=1)
    with experiment.batch():
        run_rounds(experiment, {"plain": 0.1, MARKUP: 0.5}, 1000)
        for _ in range(12):
            record_reward(experiment, MARKUP, 1.0, "frequent")
    monkeypatch.setattr(Thompson, "get_alarms", lambda _: [1], raising=False)
    summary, console_messages = experiment.summary(), []
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(f"{page.url}experiments/news <b>/page")

    assert page.inner_text("h1") == "news <b>"
    assert page.locator("#totals dd").all_inner_texts() == ["1,012", "1,012", "0", "0"]
    top_row = page.locator("#arms tbody tr").first
    assert top_row.locator(".name").inner_text() == MARKUP
    assert top_row.locator("[data-label=Mean]").inner_text() == f"{summary.arms[1].mean:.3g}"
    page.get_by_text("Busiest sources").click()
    source = page.inner_text("#sources tbody tr").split()
    assert source[:2] == [summary.busiest_sources[0].fingerprint, "12"]
    assert MARKUP in page.inner_text("#alarms")
    segments = page.locator("#traffic rect", has_text=MARKUP)
    chart_height = page.locator("#traffic svg").bounding_box()["height"]
    assert (
        segments.first.bounding_box()["height"]
        < segments.last.bounding_box()["height"]
        == chart_height
    )
    assert page.locator("img, script").count() == 0
    assert console_messages == []
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 1012


def test_life_cycle_from_an_invalid_form_to_deletion(page, store):
    name = '<i>"é" ?#%2F &+\\'
    click(page, "New experiment")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Arms").fill(f"plain\n\n </textarea>{MARKUP} \n")
    page.get_by_label("Sticky").check()
    page.get_by_label("Floor").fill("60")
    click(page, "Create experiment")
    assert "120%" in page.inner_text("#floor + .error")
    assert store.names() == []

    page.get_by_label("Floor").fill("10")
    click(page, "Create experiment")
    experiment, second_arm = store.open(name), f"</textarea>{MARKUP}"
    assert page.inner_text("h1") == name
    assert (experiment.arms, experiment.summary().sticky) == (["plain", second_arm], True)

    click(page, "Set floor")
    assert page.get_by_label("Floor").input_value() == "10"
    page.get_by_label("Floor").fill("12.5")
    click(page, "Set floor")
    assert [arm.floor for arm in experiment.summary().arms] == [0.125, 0.125]

    for label, state in (("Pause", "paused"), ("Resume", "running")):
        click(page, label)
        click(page, label)
        assert experiment.summary().state == state

    experiment.add_arm("two\nlines")
    click(page, "Conclude")
    assert experiment.summary().state == "running"
    page.get_by_label("two lines").check()
    click(page, "Conclude without a verdict")
    assert experiment.summary().winner == "two\nlines"
    assert "All traffic gets “two lines”" in page.inner_text("#served-arm")

    click(page, "Delete")
    assert store.names() == [name]
    click(page, "Delete")
    assert (store.names(), page.inner_text("h1")) == ([], "Experiments")


def test_revocation_asks_first_and_applies_to_the_selection(page, store):
    experiment = store.create("news", "thompson", ["a", "b"], floor=0.5, seed=1)
    with experiment.batch():
        for visit in range(2000):
            experiment.record(experiment.choose(visit).id, visit % 20 == 0)
            if visit % 5 == 0:
                decision = experiment.choose(f"bot-{visit // 5 % 10}")
                experiment.record(decision.id, decision.arm == "b")
    page.reload()
    assert "10 suspicious sources" in page.inner_text("tbody")
    click(page, "news")
    click(page, "Show 10")
    last = experiment.summary().suspicious_sources[-1]
    page.locator("#suspicious").get_by_label(last.fingerprint).check()
    click(page, "Revoke selected")
    assert page.inner_text("h1") == "Revoke 1 source?"
    assert experiment.summary().not_counted["revoked"] == 0

    click(page, "Revoke")
    assert f"undid {last.decisions} rewards" in page.inner_text("[role=status]")
    click(page, "Revoke all 9")
    click(page, "Cancel")
    assert experiment.summary().suspicious_count == 9
    click(page, "Revoke all 9")
    click(page, "Revoke")
    assert experiment.summary().not_counted["revoked"] == 400


def test_long_names_and_thousands_of_arms_fit_the_viewport(page, store):
    name, arms = "W" * 100, ["W" * 999 + "a", "W" * 999 + "b", *map(str, range(2000))]
    experiment, root = store.create(name, "thompson", arms, seed=1), page.url
    for arm in arms[:3]:
        record_reward(experiment, arm, 1.0, arm)
    experiment.pause()
    for path in ("", "new", f"experiments/{name}/page", f"experiments/{name}/page/conclude"):
        assert len(page.goto(root + path).body()) < 100_000
        for width in (320, 880):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    click(page, "Next")
    assert "2,002 arms, page 2 of 41" in page.inner_text("[role=search]")
    page.get_by_role("searchbox").fill("1999")
    click(page, "Search")
    page.get_by_role("radio").check()
    click(page, "Conclude without a verdict")
    assert experiment.summary().winner == "1999"


@pytest.mark.parametrize("deployment", ["no token", "token", "token and TLS proxy"])
def test_another_site_cannot_post_to_or_frame_the_console(context, store, tmp_path, deployment):
    experiment, page = store.create("news", "thompson", ["a", "b"]), context.new_page()
    app = create_app(store, None if deployment == "no token" else Tokens(admin=TOKEN))
    with ExitStack() as stack:
        if "proxy" in deployment:
            root = stack.enter_context(serve_behind_tls_proxy(app, tmp_path)) + "/tools"
        else:
            root = stack.enter_context(serve_in_thread(app))
        page.goto(f"{root}/")
        for label in ("news", "Pause", "Pause"):
            click(page, label)
        assert experiment.summary().state == "paused"

        url = f"{root}/experiments/news/page/resume"
        html = f"""<iframe src="{url}"></iframe>
            <form method=post action="{url}"><button name=confirmed>Send</button></form>"""
        other_address = stack.enter_context(serve_in_thread(HTMLResponse(html)))
        # Another port is the same site, and another host name is not.
        for address in (other_address, other_address.replace("127.0.0.1", "localhost")):
            page.goto(address)
            assert page.frames[1].url.startswith("chrome-error:")
            with page.expect_navigation() as navigation:
                page.click("button")
            assert navigation.value.status == 403
    assert experiment.summary().state == "paused"
