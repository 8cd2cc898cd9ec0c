"""The form that creates an experiment."""

from fastapi import APIRouter, Request, Response
from starlette.datastructures import QueryParams

from steadyarm.core import defaults
from steadyarm.live import Agent
from steadyarm.live.arm_registry import ArmRegistry
from steadyarm.live.settings import Options, Settings
from steadyarm.live.stored import Store
from steadyarm.policies import Policy
from steadyarm.service.console.forms import Form, SubmittedForm
from steadyarm.service.console.rendering import create_redirect, format_page_path, render_page

_SECONDS_PER_HOUR = 3600
_DEFAULT_VALUES = QueryParams(
    policy=defaults.POLICY,
    floor="0",
    window=f"{Settings.window / _SECONDS_PER_HOUR:g}",
    low=f"{Settings.reward_range[0]:g}",
    high=f"{Settings.reward_range[1]:g}",
)


def add_routes(router: APIRouter, store: Store) -> None:
    @router.get("/new", include_in_schema=False)
    def show_form(request: Request) -> Response:
        return _render_form(request, Form(_DEFAULT_VALUES))

    @router.post("/new", include_in_schema=False)
    def submit_form(request: Request, form: SubmittedForm) -> Response:
        _create_experiment(store, form)
        if form.errors:
            return _render_form(request, form)
        return create_redirect(request, format_page_path(form.get_text("name")))


def _render_form(request: Request, form: Form) -> Response:
    return render_page(request, "new.html", form.status, form=form, policies=Policy.get_members())


def _create_experiment(store: Store, form: Form) -> None:
    """The library validates each field separately, so that its error can be shown beside it."""
    lines = map(str.strip, form.get_text("arms").split("\n"))
    arms, policy, options = list(filter(None, lines)), form.get_text("policy"), _parse_options(form)
    with form.capture_error("arms"):
        ArmRegistry.create(arms, 0.0)
    with form.capture_error("floor"):
        floor = form.parse_percentage("floor")
        if "arms" not in form.errors:
            ArmRegistry.create(arms, floor)
    with form.capture_error("policy"):
        Policy.resolve(policy)
        if not form.errors:
            Agent(policy, arms, floor=floor, compiled=False, **options)
    if not form.errors:
        with form.capture_error("name"):
            store.create(form.get_text("name"), policy, arms, floor=floor, **options)


def _parse_options(form: Form) -> Options:
    options: Options = {"sticky": "sticky" in form.values}
    with form.capture_error("window"):
        hours = form.parse_number("window", above=0)
        options["window"] = Settings(window=hours * _SECONDS_PER_HOUR).window
    with form.capture_error("low"):
        low = form.parse_number("low")
        with form.capture_error("high"):
            bounds = low, form.parse_number("high", above=low)
            options["reward_range"] = Settings(reward_range=bounds).reward_range
    if form.get_text("horizon"):
        with form.capture_error("horizon"):
            horizon = form.parse_number("horizon")
            options["horizon"] = Settings(horizon=horizon).horizon  # type: ignore[arg-type]
    return options
