"""The changes to an experiment. GET shows a confirmation page, whose POST applies the change."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from starlette.datastructures import QueryParams

from steadyarm.core.errors import InputError
from steadyarm.live.stored import Experiment, Store
from steadyarm.service.console.forms import Form, SubmittedForm
from steadyarm.service.console.listing import ListingQuery, select_arms
from steadyarm.service.console.rendering import create_redirect, format_page_path, render_page

Action = Literal["pause", "resume", "conclude", "floor", "revoke"]

_PATH = "/experiments/{name}/page"


def add_routes(router: APIRouter, store: Store) -> None:
    # These two do not load the experiment, so that an unreadable one can be deleted.
    @router.get(_PATH + "/delete", include_in_schema=False)
    def confirm_deletion(request: Request, name: str) -> Response:
        return render_page(request, "actions/delete.html", name=name)

    @router.post(_PATH + "/delete", include_in_schema=False)
    def submit_deletion(request: Request, name: str, form: SubmittedForm) -> Response:
        if "confirmed" not in form.values:
            return confirm_deletion(request, name)
        store.delete(name)
        return create_redirect(request, "")

    @router.get(_PATH + "/{action}", include_in_schema=False)
    def confirm_action(
        request: Request, name: str, action: Action, query: ListingQuery
    ) -> Response:
        return _render_confirmation(request, store.open(name), action, query, None)

    @router.post(_PATH + "/{action}", include_in_schema=False)
    def submit_action(
        request: Request, name: str, action: Action, query: ListingQuery, form: SubmittedForm
    ) -> Response:
        """A selection of sources is too long for a URL, so it is posted without "confirmed"."""
        experiment = store.open(name)
        if "confirmed" in form.values:
            with form.capture_error(action):
                suffix = _apply_action(experiment, action, form)
                return create_redirect(request, format_page_path(name) + suffix)
        return _render_confirmation(request, experiment, action, query, form)


def _apply_action(experiment: Experiment, action: Action, form: Form) -> str:
    """Return the query string that reports the result on the experiment's page, if any."""
    match action:
        case "pause":
            experiment.pause(_find_selected_arm(experiment, form))
        case "resume":
            experiment.resume()
        case "conclude":
            experiment.conclude(_find_selected_arm(experiment, form))
        case "floor":
            experiment.set_floor(form.parse_percentage("floor"))
        case "revoke":
            fingerprints, is_partial = form.values.getlist("fingerprint"), "partly" in form.values
            return f"?undone={experiment.revoke(fingerprint=fingerprints, partly=is_partial)}"
    return ""


def _find_selected_arm(experiment: Experiment, form: Form) -> str:
    """Forms identify an arm by its index, because browsers rewrite line breaks in a value."""
    names = {str(index): arm.name for index, arm in enumerate(experiment.summary().arms)}
    if (name := names.get(form.get_text("arm"))) is None:
        raise InputError("Select the arm that gets all traffic.")
    return name


def _render_confirmation(
    request: Request, experiment: Experiment, action: Action, query: ListingQuery, form: Form | None
) -> Response:
    """Without `form`, the fields have the values that the experiment's state suggests."""
    verdict = experiment.get_verdict() if action == "conclude" else None
    summary = experiment.summary()
    first_arm = verdict.winner if verdict else experiment.arms[0]
    if form is None:
        floors = {arm.floor for arm in summary.arms if arm.active}
        values = [("floor", f"{100 * floors.pop():g}" if len(floors) == 1 else "")]
        values += [("arm", str(i)) for i, arm in enumerate(summary.arms) if arm.name == first_arm]
        values += [("fingerprint", source.fingerprint) for source in summary.suspicious_sources]
        form = Form(QueryParams(list(values)))
    return render_page(
        request,
        f"actions/{action}.html",
        form.status,
        name=experiment.name,
        action=action,
        form=form,
        summary=summary,
        verdict=verdict,
        listing=select_arms(summary, query, first_arm),
    )
