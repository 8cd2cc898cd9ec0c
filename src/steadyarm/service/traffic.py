"""The endpoints for an experiment's decisions and rewards."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any

lazy from fastapi import Header

from steadyarm.core.errors import InputError
from steadyarm.live import Outcome
from steadyarm.live.stored import Experiment
from steadyarm.service import schemas
from steadyarm.service.batching import BatchRunner, catch_input_error
from steadyarm.service.endpoint import Endpoint

# A type statement is evaluated on first use, so only the fallback application imports FastAPI.
type KeyHeader = Annotated[
    str | None, Header(description="Names the request. A retry gets the same decision.")
]


def create_endpoints(runner: BatchRunner[Experiment]) -> list[Endpoint]:
    async def choose_arm(
        name: str, body: schemas.DecisionRequest | None = None, idempotency_key: KeyHeader = None
    ) -> Any:
        """Choose an arm. Send its reward back under the `id`."""
        request = body or schemas.DecisionRequest.model_construct()
        return await runner.run(name, partial(_choose_arm, request=request, key=idempotency_key))

    async def record_reward(name: str, body: schemas.RewardRequest) -> Any:
        """Record a reward. A retry with the same `id` is safe, and is marked as a duplicate."""
        return await runner.run(name, lambda experiment: _record_reward(experiment, body))

    async def choose_arms(
        name: str, body: schemas.DecisionBatchRequest, idempotency_key: KeyHeader = None
    ) -> Any:
        """A result or an error for each request, in order."""
        # A header cannot hold a line break, so these keys differ from those of single requests.
        items = [
            (request, idempotency_key and f"{idempotency_key}\n{index}")
            for index, request in enumerate(body.decisions)
        ]
        return {"decisions": await runner.run(name, _create_batch_call(_choose_arm, items))}

    async def record_rewards(name: str, body: schemas.RewardBatchRequest) -> Any:
        """A result or an error for each reward, in order."""
        return {
            "rewards": await runner.run(name, _create_batch_call(_record_reward, zip(body.rewards)))
        }

    async def cancel_decision(name: str, body: schemas.DecisionId) -> Any:
        """Withdraw a decision whose arm was never shown."""
        return {"status": await runner.run(name, lambda experiment: experiment.cancel(body.id))}

    prefix = "/experiments/{name}/"
    return [
        Endpoint(prefix + "decisions", choose_arm, schemas.DecisionResponse),
        Endpoint(prefix + "rewards", record_reward, schemas.RewardResponse),
        Endpoint(prefix + "decisions/batch", choose_arms, schemas.DecisionBatchResponse),
        Endpoint(prefix + "rewards/batch", record_rewards, schemas.RewardBatchResponse),
        Endpoint(prefix + "cancellations", cancel_decision, schemas.OutcomeResponse),
    ]


def _choose_arm(
    experiment: Experiment, request: schemas.DecisionRequest, key: str | None
) -> dict[str, Any]:
    source, among, context = request.source, request.among, request.context
    decision = experiment.choose(
        source, among, sticky=request.sticky, idempotency_key=key, context=context
    )
    return decision._asdict()


def _record_reward(experiment: Experiment, reward: schemas.RewardRequest) -> dict[str, Any]:
    if reward.id is None and reward.source is None:
        raise InputError("id: Field required, unless source (a targeting key) is given.")
    if reward.mode != "first":
        update = experiment.add_reward if reward.mode == "add" else experiment.replace_reward
        status = update(reward.id, reward.reward, reward.key, reward.source)
    elif reward.key is not None:
        raise InputError('key requires mode "add" or "replace".')
    else:
        status = experiment.record(reward.id, reward.reward, reward.source)
    return {
        "status": status,
        "counted": status == Outcome.COUNTED,
        "duplicate": status == Outcome.DUPLICATE,
    }


def _create_batch_call(
    call: Callable[..., Any], items: Iterable[Any]
) -> Callable[[Experiment], list[Any]]:
    """Each item holds the arguments of `call`, or starts with its validation error."""

    def process_items(experiment: Experiment) -> list[Any]:
        results = [
            item[0]
            if isinstance(item[0], InputError)
            else catch_input_error(call, experiment, *item)
            for item in items
        ]
        return [
            {"detail": str(result)} if isinstance(result, InputError) else result
            for result in results
        ]

    return process_items
