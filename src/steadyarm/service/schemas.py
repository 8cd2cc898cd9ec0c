"""Request and response bodies. These models validate the types, and the library the values."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError, WrapValidator
from pydantic_core.core_schema import custom_error_schema

from steadyarm.core import defaults
from steadyarm.core.errors import InputError
from steadyarm.live import Outcome, Revocation
from steadyarm.live.lifecycle import Status
from steadyarm.live.settings import Learning, OutOfRange, Settings, Silence, SourceCap
from steadyarm.service.errors import format_validation_errors

MAX_BATCH_SIZE = 1000


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _describe_type(description: str) -> GetPydanticSchema:
    """One error for a union, instead of one for each member under its Python name."""
    return GetPydanticSchema(
        lambda hint, build_schema: custom_error_schema(
            build_schema(hint), "union_type", custom_error_message=f"Input should be {description}"
        )
    )


Source = (
    Annotated[
        Annotated[str, Field(min_length=1, max_length=1000)] | int,
        _describe_type("a string of 1 to 1,000 characters, or an integer"),
    ]
    | None
)
Floor = Annotated[float | dict[str, float], _describe_type("a number, or an object of numbers")]
Context = Annotated[
    dict[str, Any] | list[float], _describe_type("an object, or an array of finite numbers")
]


def _validate_item(
    item: object, validate: Callable[[object], RequestBody]
) -> RequestBody | InputError:
    try:
        return validate(item)
    except ValidationError as error:
        return InputError(format_validation_errors(error.errors(), root_name="item"))


#: Replaces a malformed batch item with its error, so that the other items are still processed.
_ITEM_VALIDATOR = WrapValidator(_validate_item)


Retention = Annotated[
    float | None, Field(gt=0, description="Seconds until an event is deleted. Null keeps all.")
]


class NewExperiment(RequestBody):
    name: str
    policy: str = Field(defaults.POLICY, description="A spec string, such as `ucb1:alpha=0.5`.")
    arms: list[str]
    floor: Floor = 0.0
    seed: int | None = None
    horizon: int | None = None
    reward_range: list[float] = Field(list(Settings.reward_range), min_length=2, max_length=2)
    window: float = Settings.window
    silence: Silence = Settings.silence
    learning: Learning = Settings.learning
    source_cap: SourceCap = Settings.source_cap
    out_of_range: OutOfRange = Settings.out_of_range
    max_pending: int = Settings.max_pending
    max_sources: int = Field(Settings.max_sources, description="5 million if sticky.")
    history: int = Field(Settings.history, description="5 million if sticky.")
    sticky: bool = Field(False, description="A source keeps its arm, and counts as one sample.")
    retention: Retention = None


class ExperimentChange(RequestBody):
    state: Status | None = None
    winner: str | None = Field(None, description="With `concluded`; by default the verdict's.")
    arm: str | None = Field(None, description="With `paused`; by default the first active one.")
    floor: Floor | None = None
    retention: Retention = None


class DecisionRequest(RequestBody):
    source: Source = Field(None, description="The visitor, account or address behind the request.")
    among: list[str] | None = Field(
        None, description="The arms that are available for this request."
    )
    context: Context | None = Field(
        None, description="Numbers and categories that describe the request, or an array."
    )
    sticky: bool | None = Field(None, description="Overrides the experiment's setting.")


class DecisionBatchRequest(RequestBody):
    decisions: list[Annotated[DecisionRequest, _ITEM_VALIDATOR]] = Field(max_length=MAX_BATCH_SIZE)


class DecisionId(RequestBody):
    id: str


class RewardRequest(RequestBody):
    id: str | None = None
    source: Source = Field(None, description="Instead of `id`: its sticky or latest decision.")
    reward: float
    mode: Literal["first", "add", "replace"] = Field(
        "first", description="What to do if the decision already has a reward."
    )
    key: Source = Field(None, description="Names an addition or replacement, for safe retries.")


class RewardBatchRequest(RequestBody):
    rewards: list[Annotated[RewardRequest, _ITEM_VALIDATOR]] = Field(max_length=MAX_BATCH_SIZE)


class NewArm(RequestBody):
    name: str
    floor: float | None = None


class SourceSelection(RequestBody):
    source: Source | list[Source] = None
    fingerprint: str | list[str] | None = None


class RevocationRequest(SourceSelection):
    partly: bool = False


class ErrorResponse(BaseModel):
    detail: str


#: For OpenAPI, instead of FastAPI's own description of a 422.
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse} for status in ("4XX", 500, 503)
}


class DecisionResponse(BaseModel):
    id: str
    arm: str
    probability: float


class DecisionBatchResponse(BaseModel):
    decisions: list[DecisionResponse | ErrorResponse]


class OutcomeResponse(BaseModel):
    status: Outcome


class RewardResponse(OutcomeResponse):
    counted: bool
    duplicate: bool


class RewardBatchResponse(BaseModel):
    rewards: list[RewardResponse | ErrorResponse]


class RevocationResponse(BaseModel):
    rewards_undone: int
    unknown_sources: int = Field(
        0,
        description="How many of the sources the experiment does not know, if any.",
        exclude_if=lambda count: count == 0,
    )

    @classmethod
    def from_revocation(cls, result: Revocation) -> Self:
        return cls(rewards_undone=int(result), unknown_sources=result.unknown_count)
