"""Running a study by name, and formatting and saving its report."""

import json
import math
import os
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

lazy import polars as pl

from steadyarm.core.checks import check_choice, check_count, check_flag
from steadyarm.core.errors import InputError
from steadyarm.core.text import WIDTH, make_printable, wrap_paragraph
from steadyarm.policies import Policy
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.registry import Options, Study, all_studies

_DOTS_PER_INCH = 110
#: For each origin, its heading and its label in the totals.
_ORIGIN_LABELS = {
    "paper": ("The paper's own statements:", "the paper's own statements"),
    "study": (
        "This study's own parameters or criteria (a failure here does not contradict a paper):",
        "this study's own criteria",
    ),
}


@dataclass(frozen=True, repr=False)
class StudyReport(Findings):
    """A study's findings, with its name and options. Printing it gives the verdicts."""

    name: str
    options: Options

    @property
    def table(self) -> pl.DataFrame:
        """The plotted data."""
        return pl.from_dicts(self.rows, infer_schema_length=None)

    def summary(self) -> dict[str, Any]:
        """Everything but the figures, as JSON-serializable values."""
        return {
            "study": self.name,
            "quick": self.options.quick,
            "seed": self.options.seed,
            "setup": self.setup,
            "claims": [asdict(claim) for claim in self.claims],
            "table": [
                {column: _replace_non_finite(value) for column, value in row.items()}
                for row in self.table.to_dicts()
            ],
        }

    def get_paths(self, output_directory: str | os.PathLike[str]) -> list[Path]:
        """The files that `save` writes: NAME.csv, NAME.json and each NAME-FIGURE.png."""
        suffixes = [".csv", ".json", *(f"-{key}.png" for key in self.figures)]
        return [Path(output_directory, self.name + suffix) for suffix in suffixes]

    def save(self, output_directory: str | os.PathLike[str]) -> None:
        """Write the table, the summary and the figures, overwriting existing files."""
        table, summary, *images = self.get_paths(_create_directory(output_directory))
        try:
            table.write_bytes(self.table.write_csv().encode())
            summary.write_text(json.dumps(self.summary(), indent=2) + "\n")
            for path, figure in zip(images, self.figures.values(), strict=True):
                figure.savefig(path, dpi=_DOTS_PER_INCH)
        except OSError as error:
            raise InputError(f"Cannot write the results to {output_directory}: {error}.") from None

    def __str__(self) -> str:
        paragraphs = [wrap_paragraph(f"{self.name}: {self.setup}")]
        for origin, claims in self._group_claims().items():
            paragraphs += [_ORIGIN_LABELS[origin][0], *map(_format_claim, claims)]
        footer = f"{self._format_count()}."
        if self.options.quick:
            footer += " This was the quick version; the full version's verdicts are more reliable."
        return "\n\n".join([*paragraphs, wrap_paragraph(footer)])

    def __repr__(self) -> str:
        return f"<StudyReport of {self.name}: {self._format_count()}>"

    def _format_count(self) -> str:
        counts = [
            f"{sum(claim.held for claim in claims)} of {len(claims)} claims held among "
            f"{_ORIGIN_LABELS[origin][1]}"
            for origin, claims in self._group_claims().items()
        ]
        return "; ".join(counts) or "No claims"

    def _group_claims(self) -> dict[str, list[Claim]]:
        """The claims of each origin that has any."""
        groups = {
            key: [claim for claim in self.claims if claim.origin == key] for key in _ORIGIN_LABELS
        }
        return {origin: claims for origin, claims in groups.items() if claims}


def run_study(
    name: str,
    *,
    quick: bool = False,
    out: str | os.PathLike[str] | None = None,
    policy: Policy | str | Sequence[Policy | str] | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> StudyReport:
    """Run one of the papers' experiments, and test each claim against the measurements.

    Args:
        name: a name that `steadyarm study` lists.
        quick: run a reduced version that takes seconds and gives less reliable verdicts.
        out: the directory for the table, verdicts and figures. If None, nothing is written.
        policy: one or more policies that replace the paper's, if the study accepts any.
        seed: the random seed, which determines all results.
        workers: the thread count; all cores if None. It does not affect the results.
    """
    studies = all_studies()
    study = studies[check_choice("study", name, studies)]
    options = Options(
        quick=check_flag("quick", quick),
        policies=_resolve_policies(policy, study),
        seed=check_count("seed", seed),
        workers=None if workers is None else check_count("workers", workers, at_least=1),
    )
    if out is not None:
        # Reject an unusable directory before the experiment runs.
        _create_directory(out)
    report = StudyReport(**vars(study.experiment(options)), name=name, options=options)
    if out is not None:
        report.save(out)
    return report


def _resolve_policies(policy: object, study: Study) -> tuple[Policy, ...]:
    if policy is None:
        return ()
    if not study.takes_policy:
        others = ", ".join(name for name, other in all_studies().items() if other.takes_policy)
        raise InputError(f"Study {study.name} does not accept policy. Use one of: {others}.")
    return tuple(map(Policy.resolve, policy if isinstance(policy, list | tuple) else [policy]))


def _create_directory(path: str | os.PathLike[str]) -> Path:
    directory = Path(path)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create output directory {directory}: {error.strerror}.") from None
    if not os.access(directory, os.W_OK):
        raise InputError(f"Output directory {directory} is not writable. Choose another one.")
    return directory


def _format_claim(claim: Claim) -> str:
    lines = [f"[{claim.origin}] {claim.source}: {claim.statement}", f"Measured: {claim.measured}"]
    if not claim.held:
        lines.append(f"Reason: {claim.reason or 'not known.'}")
    margin = " " * 8
    body = "\n".join(
        textwrap.fill(make_printable(line), WIDTH - len(margin), break_on_hyphens=False)
        for line in lines
    )
    return claim.verdict.upper().ljust(len(margin)) + textwrap.indent(body, margin).lstrip()


def _replace_non_finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
