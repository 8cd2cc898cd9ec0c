"""A served experiment, with a fallback arm for when the service fails."""

import logging
from collections.abc import Iterable
from typing import Any, Literal

from steadyarm.client.transport import DEFAULT_TIMEOUT, ServiceError, Transport
from steadyarm.core.errors import InputError
from steadyarm.live.results import Decision, Outcome
lazy from steadyarm.features import Context, check_context
lazy from steadyarm.live.sources import Source

type Mode = Literal["first", "add", "replace"]

_logger = logging.getLogger("steadyarm.client")


class Client:
    """Calls one experiment of `steadyarm serve`. A failed request is logged, and never raises.

    Threads and forked processes may share a client.

    Args:
        url: the service's address, such as "http://localhost:8000".
        experiment: the experiment's name.
        fallback: the arm that `choose` returns if the request fails.
        token: the traffic token, if the service has tokens.
        timeout: the seconds after which a call gives up.
    """

    def __init__(
        self,
        url: str,
        experiment: str,
        fallback: str,
        *,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        self._transport = Transport(url, token, timeout)
        self.experiment, self.fallback = experiment, fallback

    def choose(
        self,
        source: Source | None = None,
        among: Iterable[str] | None = None,
        *,
        idempotency_key: str | None = None,
        context: Context | None = None,
    ) -> Decision[str]:
        """As `Agent.choose`. The fallback has the id "untracked", and no probability."""
        names = among if among is None or isinstance(among, str) else list(among)
        path = "experiments", self.experiment, "decisions"
        body: dict[str, object] = {"source": source, "among": names}
        try:
            if context is not None:
                body["context"] = check_context(context)
            result = self._transport.post(*path, body=body, key=idempotency_key)
            return Decision(result["id"], result["arm"], result["probability"])
        except (InputError, KeyError, ServiceError) as error:
            _logger.error("Serving the fallback arm of %r. %s", self.experiment, error)
        return Decision(Outcome.UNTRACKED.value, self.fallback, None)

    def record(
        self,
        decision_id: str | None = None,
        reward: float = 1.0,
        source: Source | None = None,
        *,
        mode: Mode = "first",
        key: Source | None = None,
    ) -> Outcome | None:
        """As `Agent.record`, or None if the request failed. A retry by id is then safe.

        Args:
            mode: "add" and "replace" act as `Agent.add_reward` and `Agent.replace_reward`.
        """
        body = {"id": decision_id, "source": source, "reward": reward}
        return self._send("rewards", body | {"mode": mode, "key": key})

    def cancel(self, decision_id: str) -> Outcome | None:
        """As `Agent.cancel`, or None if the request failed."""
        return self._send("cancellations", {"id": decision_id})

    def _send(self, resource: str, body: dict[str, Any]) -> Outcome | None:
        if body["id"] == Outcome.UNTRACKED:
            return Outcome.UNTRACKED
        return post_outcome(self._transport, self.experiment, resource, body)


def post_outcome(
    transport: Transport, experiment: str, resource: str, body: dict[str, Any]
) -> Outcome | None:
    """Send a reward or a cancellation. Return None, after logging the cause, if that fails."""
    try:
        body = body | {"reward": float(body["reward"])} if "reward" in body else body
        return Outcome(transport.post("experiments", experiment, resource, body=body)["status"])
    except (KeyError, TypeError, ValueError, ServiceError) as error:
        _logger.error(
            "A request to the %s of %r was not confirmed. %s", resource, experiment, error
        )
    return None
