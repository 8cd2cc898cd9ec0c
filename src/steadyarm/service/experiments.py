"""The administrative endpoints of experiments."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends
from fastapi.responses import FileResponse
from starlette.convertors import PathConvertor, register_url_convertor

from steadyarm.core.errors import InputError
from steadyarm.inference.verdict import Verdict, VerdictRule
from steadyarm.live import Summary
from steadyarm.live.stored import Experiment, StorageError, Store
from steadyarm.service import schemas
from steadyarm.service.batching import BatchRunner

_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


class _TextConvertor(PathConvertor):
    """Unlike "path", this matches line breaks."""

    regex = "(?s:.*)"


register_url_convertor("text", _TextConvertor())


def add_admin_routes(router: APIRouter, store: Store, runner: BatchRunner[Experiment]) -> None:
    @router.post("/experiments", status_code=201)
    def create_experiment(body: schemas.NewExperiment) -> Summary:
        """Start an experiment. A policy's first use takes some seconds, to compile it."""
        return store.create(**body.model_dump(exclude_unset=True)).summary()

    @router.get("/experiments")
    def list_experiments() -> list[str]:
        return store.names()

    @router.get("/experiments/{name}")
    async def get_summary(name: str) -> Summary:
        """The counts, each arm's statistics, what was not counted and why, and any alarms."""
        return await runner.run(name, Experiment.summary)

    @router.patch("/experiments/{name}")
    async def change_experiment(name: str, body: schemas.ExperimentChange) -> Summary:
        """Pause, resume or conclude an experiment, or change its floors or retention."""
        for field, state in (("winner", "concluded"), ("arm", "paused")):
            if getattr(body, field) is not None and body.state != state:
                raise InputError(f'{field} requires state "{state}".')

        def apply_change(experiment: Experiment) -> Summary:
            arm = body.arm if body.winner is None else body.winner
            experiment.reconfigure(body.state, arm, body.floor)
            if "retention" in body.model_fields_set:
                experiment.set_retention(body.retention)
            return experiment.summary()

        return await runner.run(name, apply_change)

    @router.get("/experiments/{name}/verdict")
    async def get_verdict(
        name: str,
        confidence: float = VerdictRule.confidence,
        margin: float = VerdictRule.margin,
        fake_clicks: float = VerdictRule.fake_clicks,
    ) -> Verdict:
        """The winner, the arms' equivalence, or neither yet."""
        rule = {"confidence": confidence, "margin": margin, "fake_clicks": fake_clicks}
        return await runner.run(name, lambda experiment: experiment.get_verdict(**rule))

    @router.post("/experiments/{name}/arms", status_code=204)
    async def add_arm(name: str, body: schemas.NewArm) -> None:
        await runner.run(name, lambda experiment: experiment.add_arm(body.name, body.floor))

    @router.delete("/experiments/{name}/arms/{arm:text}", status_code=204)
    async def remove_arm(name: str, arm: str) -> None:
        await runner.run(name, lambda experiment: experiment.remove_arm(arm))

    @router.post("/experiments/{name}/revocations")
    async def revoke_source(
        name: str, body: schemas.RevocationRequest
    ) -> schemas.RevocationResponse:
        """Undo all decisions of one or many sources, and ignore them from now on."""
        result = await runner.run(name, lambda experiment: experiment.revoke(**body.model_dump()))
        return schemas.RevocationResponse.from_revocation(result)

    @router.get("/experiments/{name}/export", response_class=FileResponse)
    def export_decisions(
        name: str,
        directory: Annotated[Path, Depends(_create_temporary_directory)],
        format: Literal["csv", "parquet"] = "csv",
    ) -> FileResponse:
        """A row for each decision. `Steadyarm-Omitted-Decisions` counts those beyond retention."""
        # A row needs its later rewards, so the file is complete before the response starts.
        path = directory / f"export.{format}"
        try:
            omitted_count = store.open(name).export(path)
        except InputError as error:
            if isinstance(error.__cause__, OSError):
                raise StorageError(str(error)) from error
            raise
        headers = {"Steadyarm-Omitted-Decisions": str(omitted_count), "Cache-Control": "no-store"}
        return FileResponse(path, 200, headers, _MEDIA_TYPES[format], filename=f"{name}.{format}")

    @router.get("/experiments/{name}/retention")
    def get_retention(name: str) -> dict[str, float | None]:
        return {"retention": store.open(name).retention}

    @router.post("/experiments/{name}/erasures")
    def erase_source(name: str, body: schemas.SourceSelection) -> schemas.RevocationResponse:
        """Undo all decisions of one or many sources, and remove their keys from the database."""
        result = store.open(name).erase(**body.model_dump())
        return schemas.RevocationResponse.from_revocation(result)

    @router.delete("/experiments/{name}", status_code=204)
    def delete_experiment(name: str) -> None:
        """Delete an experiment with all of its events. Its name can then be used again."""
        store.delete(name, Experiment.kind)


def _create_temporary_directory() -> Iterator[Path]:
    """FastAPI removes it once the response has been sent or abandoned."""
    with tempfile.TemporaryDirectory(prefix="steadyarm-export-") as directory:
        yield Path(directory)
