"""The read-only pages: the list of experiments, and one experiment."""

import logging

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from steadyarm.inference.verdict import Verdict
from steadyarm.live.results import Summary
from steadyarm.live.stored import Store
from steadyarm.service.console.chart import OTHER_ARMS_COLOUR, create_chart
from steadyarm.service.console.listing import ListingQuery, select_arms, select_page
from steadyarm.service.console.rendering import render_page


def add_routes(router: APIRouter, store: Store) -> None:
    @router.get("/", include_in_schema=False)
    def list_experiments(request: Request, query: ListingQuery) -> HTMLResponse:
        listing = select_page(store.names(), str, query)
        rows = [(name, *_read_results(store, name)) for name in listing.items]
        return render_page(request, "list.html", listing=listing, rows=rows)

    @router.get("/experiments/{name}/page", response_class=HTMLResponse)
    def get_page(request: Request, name: str, query: ListingQuery) -> HTMLResponse:
        """The experiment's page in the console."""
        experiment = store.open(name)
        # The summary is read last, so it has every arm that the other two refer to.
        slices, verdict = experiment.traffic(), experiment.get_verdict()
        summary = experiment.summary()
        return render_page(
            request,
            "experiment.html",
            name=name,
            summary=summary,
            verdict=verdict,
            listing=select_arms(summary, query, summary.winner or verdict.leader),
            chart=create_chart(summary.arms, slices),
            other_arms_colour=OTHER_ARMS_COLOUR,
            parameters=request.query_params,
        )


def _read_results(store: Store, name: str) -> tuple[Summary, Verdict] | tuple[None, None]:
    """A plugin's policy can raise any exception, which must not hide the other experiments."""
    try:
        experiment = store.open(name)
        return experiment.summary(), experiment.get_verdict()
    except Exception:
        logging.getLogger(__name__).exception("The experiment %r cannot be read.", name)
        return None, None
