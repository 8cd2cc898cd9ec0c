"""The OpenFeature Remote Evaluation Protocol. A flag is an experiment, and its value an arm."""

import asyncio
import hashlib
import logging
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from steadyarm.core.errors import InputError, SteadyarmError
from steadyarm.live.ids import SignedIds
from steadyarm.live.results import Decision
from steadyarm.live.stored import Experiment, Store, UnknownNameError
from steadyarm.service.batching import BatchRunner, run_in_thread
from steadyarm.service.endpoint import Endpoint
from steadyarm.service.errors import format_validation_errors
from steadyarm.service.schemas import Source

_STATUS_CODES = {None: 200, "FLAG_NOT_FOUND": 404, "GENERAL": 500}
# This leaves threads and connections for other requests.
_MAX_CONCURRENT_FLAGS = 8


class EvaluationContext(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)

    targeting_key: Annotated[Source | Literal[""], Field(alias="targetingKey")] = None


class EvaluationRequest(BaseModel):
    context: EvaluationContext | None = None


def create_endpoints(store: Store, runner: BatchRunner[Experiment]) -> list[Endpoint]:
    async def evaluate_flag(key: str, request: Request) -> Response:
        """The sticky arm of `context.targetingKey` in the experiment `key`."""
        context = _parse_context(await request.body())
        result = context if isinstance(context, dict) else await _evaluate(runner, key, context)
        return _create_response({"key": key} | result)

    async def evaluate_flags(request: Request) -> Response:
        """The sticky arm of `context.targetingKey` in every experiment."""
        if isinstance(context := _parse_context(await request.body()), dict):
            return _create_response(context)
        names = await run_in_thread(store.names)
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_FLAGS)

        async def evaluate_in_turn(name: str) -> dict[str, Any]:
            async with semaphore:
                return {"key": name} | await _evaluate(runner, name, context)

        response = _create_response({"flags": await asyncio.gather(*map(evaluate_in_turn, names))})
        tag = f'"{hashlib.blake2b(response.body, digest_size=16).hexdigest()}"'
        if tag in request.headers.get("if-none-match", ""):
            response = Response(status_code=304)
        response.headers["ETag"] = tag
        return response

    path = "/ofrep/v1/evaluate/flags"
    return [Endpoint(path + "/{key}", evaluate_flag), Endpoint(path, evaluate_flags)]


def _parse_context(body: bytes) -> EvaluationContext | dict[str, Any]:
    """The context, or the protocol's error object."""
    try:
        context = EvaluationRequest.model_validate_json(body or b"{}").context
    except ValidationError as error:
        code = "PARSE_ERROR" if error.errors()[0]["type"] == "json_invalid" else "INVALID_CONTEXT"
        return _create_error(code, format_validation_errors(error.errors(), root_name="body"))
    if context is None or context.targeting_key in (None, ""):
        return _create_error("TARGETING_KEY_MISSING", "context.targetingKey must name the visitor.")
    return context


async def _evaluate(
    runner: BatchRunner[Experiment], name: str, context: EvaluationContext
) -> dict[str, Any]:
    try:
        decision = await runner.run(name, lambda experiment: _choose_arm(experiment, context))
    except UnknownNameError as error:
        return _create_error("FLAG_NOT_FOUND", str(error))
    except InputError as error:
        return _create_error("INVALID_CONTEXT", str(error))
    except SteadyarmError as error:
        # The cause names files and hosts, which must not leak to clients.
        logging.getLogger(__name__).error("%s", error)
        return _create_error("GENERAL", "The experiment cannot be served. See the server log.")
    return {
        "value": decision.arm,
        "variant": decision.arm,
        "reason": "STATIC" if decision.id == SignedIds.untracked else "SPLIT",
        "metadata": {"decision_id": decision.id, "probability": decision.probability},
    }


def _choose_arm(experiment: Experiment, context: EvaluationContext) -> Decision[str]:
    """Attributes are sent for all flags and may be personal, so they are logged only if used."""
    attributes = context.model_extra if experiment.context_keys is not None else None
    return experiment.choose(context.targeting_key, sticky=True, context=attributes)


def _create_error(code: str, message: str) -> dict[str, Any]:
    return {"errorCode": code, "errorDetails": message}


def _create_response(result: dict[str, Any]) -> Response:
    status = _STATUS_CODES.get(result.get("errorCode"), 400)
    return Response(to_json(result), status, media_type="application/json")
