"""The options that give the arms a context."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from steadyarm.cli.arms import ArmsOptions, parse_numbers, print_notes
from steadyarm.core.errors import InputError
lazy from steadyarm.arms import Arms, Bernoulli, Gaussian, Linear, Logistic
lazy from steadyarm.simulation.contextual.reading import read_contextual_table

ContextColumns = Annotated[
    list[str] | None,
    Option("--context", metavar="COLUMN,…", help="Fit arms that depend on these columns of a log."),
]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="Make this column's classes the arms of a bandit.")
]
Weights = Annotated[
    str | None,
    Option(
        metavar="A,B/C,D",
        help="Each arm's feature weights, for --means: logistic, or linear with --sigma.",
    ),
]


@dataclass(frozen=True)
class EnvironmentOptions:
    source: ArmsOptions
    context: list[str] | None
    label: str | None
    weights: str | None

    def build_arms(self, file: Path | None) -> Arms:
        if self.weights is not None and file is not None:
            raise InputError("--weights requires --means, and no file.")
        if not self.context and self.label is None:
            arms = self.source.build_arms(file)
            return arms if self.weights is None else _add_weights(arms, self.weights)
        if file is None:
            raise InputError("--context and --label name columns, so they require a file.")
        columns = [name.strip() for text in self.context or () for name in text.split(",")]
        reading = read_contextual_table(
            file, context=columns or None, label=self.label, **self.source.build_keywords()
        )
        print_notes(reading.notes)
        return reading.arms

    def format_file_options(self, file: Path | None) -> list[str] | None:
        """The options with which `steadyarm simulate` reads the same file."""
        if (options := self.source.format_file_options(file)) is None:
            return None
        options += [f"--context={text}" for text in self.context or ()]
        return options + ([] if self.label is None else [f"--label={self.label}"])


def _add_weights(arms: Arms, text: str) -> Arms:
    weights = [parse_numbers("weights", row) for row in text.replace(";", "/").split("/")]
    if isinstance(arms, Bernoulli):
        return Logistic(arms.means, weights)
    if isinstance(arms, Gaussian) and len(set(arms.sigma)) == 1:
        return Linear(arms.means, weights, float(arms.sigma[0]))
    raise InputError("--weights takes click rates in --means, or any means with a single --sigma.")
