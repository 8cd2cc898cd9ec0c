"""An OpenFeature provider that also records rewards, for which OFREP has no request."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

lazy from openfeature import exception
lazy from openfeature.evaluation_context import EvaluationContext
lazy from openfeature.flag_evaluation import FlagResolutionDetails, Reason
lazy from openfeature.provider import AbstractProvider, Metadata
lazy from openfeature.track import TrackingEventDetails

from steadyarm.client.experiment import post_outcome
from steadyarm.client.transport import DEFAULT_TIMEOUT, ServiceError, Transport
from steadyarm.core.extras import require_extra

require_extra("openfeature", "The provider", "openfeature")

_ERRORS: dict[int | None, type[Exception]] = {
    400: exception.InvalidContextError,
    404: exception.FlagNotFoundError,
}


class Provider(AbstractProvider):
    """A string flag's key is an experiment's name, and its value the targeting key's arm.

    Args:
        url, token, timeout: as for `Client`. The flag's default value is the fallback.
        events: the experiment or experiments that each tracking event rewards; other events are
            ignored. Without it, an event rewards the experiment of the same name.
    """

    def __init__(
        self,
        url: str,
        events: Mapping[str, str | Iterable[str]] | None = None,
        *,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        super().__init__()
        self._transport, self._events = Transport(url, token, timeout), None
        if events is not None:
            self._events = {
                event: [names] if isinstance(names, str) else list(names)
                for event, names in events.items()
            }

    def get_metadata(self) -> Metadata:
        return Metadata(name="steadyarm")

    def resolve_string_details(
        self, flag_key: str, default_value: str, evaluation_context: EvaluationContext | None = None
    ) -> FlagResolutionDetails[str]:
        if evaluation_context is None or not evaluation_context.targeting_key:
            raise exception.TargetingKeyMissingError("targeting_key must name the visitor.")
        context = {
            **evaluation_context.attributes,
            "targetingKey": evaluation_context.targeting_key,
        }
        path = "ofrep", "v1", "evaluate", "flags", flag_key
        try:
            result = self._transport.post(*path, body={"context": context})
        except ServiceError as error:
            raise _ERRORS.get(error.status, exception.GeneralError)(str(error)) from error
        return FlagResolutionDetails(
            result["value"],
            reason=Reason(result["reason"]),
            variant=result["variant"],
            flag_metadata=result["metadata"],
        )

    def _reject_type(self, *_: Any, **__: Any) -> NoReturn:
        raise exception.TypeMismatchError("An arm is a string. Evaluate the flag as a string.")

    resolve_boolean_details = resolve_integer_details = _reject_type
    resolve_float_details = resolve_object_details = _reject_type

    def track(
        self,
        tracking_event_name: str,
        evaluation_context: EvaluationContext | None = None,
        tracking_event_details: TrackingEventDetails | None = None,
    ) -> None:
        """Reward the targeting key's decision with the event's value, or with 1.

        With the attribute "key", such as an order's id, the value is added to earlier ones.
        """
        details = tracking_event_details or TrackingEventDetails()
        key = details.attributes.get("key")
        body = {
            "source": evaluation_context and evaluation_context.targeting_key,
            "reward": 1.0 if details.value is None else details.value,
            "mode": "first" if key is None else "add",
            "key": key,
        }
        events = (
            {tracking_event_name: [tracking_event_name]} if self._events is None else self._events
        )
        for experiment in events.get(tracking_event_name, ()):
            post_outcome(self._transport, experiment, "rewards", body)
