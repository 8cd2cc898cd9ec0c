"""Selects an experiment's columns, and determines what one row represents."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from steadyarm.core.checks import MAX_ARMS
from steadyarm.core.errors import InputError
from steadyarm.tables import reshaping
from steadyarm.tables import vocabulary as names
from steadyarm.tables.cells import NULL_TEXTS, parse_number, parse_text
from steadyarm.tables.messages import quote_names, quote_text
from steadyarm.tables.options import Options
from steadyarm.tables.partitions import check_named_partitions
from steadyarm.tables.roles import (
    ADVERSE_OUTCOMES,
    Role,
    has_column_name,
    has_exact_name,
    normalize_column_name,
)
from steadyarm.tables.table import Table
from steadyarm.tables.times import Times, find_trial_times, join_date_and_clock

#: As the value of `trials`: each row is one trial, regardless of the other columns.
EACH_ROW = "rows"
#: As the value of `arm`: each column holds one arm's rewards.
EACH_COLUMN = "columns"

_EXPORT_COLUMNS = {"id", "time", "arm", "probability", "reward", "status", "fingerprint"}
# An id loses its precedence if it fills less than this share of the rows that another id does.
_MIN_ID_COVERAGE = 0.9


@dataclass(frozen=True)
class Layout:
    """The selected columns.

    Attributes:
        trials: None if each row is one trial.
        averaged: whether `rewards` holds the mean of a row's trials, and not their sum.
        guessed: whether `trials` was detected by name, and not given by the user.
        is_cost: whether lower values of `rewards` are better.
        source: the column that identifies a visitor, if any.
        is_user: whether `source` identifies a person, and not a network address or the like.
    """

    arm: str
    trials: str | None
    rewards: str
    averaged: bool
    guessed: bool
    is_cost: bool
    source: str | None
    is_user: bool
    times: Times | None

    @property
    def columns(self) -> list[str | None]:
        """Those that have a role."""
        time = None if self.times is None else self.times.column
        return [self.arm, self.trials, self.rewards, self.source, time]

    @property
    def is_rate(self) -> bool:
        """Whether the means are success rates."""
        return has_column_name(self.rewards, names.RATES)


@dataclass(frozen=True)
class ColumnRequest:
    """The role of each column, with the name that the user gave, if any."""

    arm: Role
    trials: Role
    rewards: Role
    mean: Role
    source: Role
    time: Role

    @classmethod
    def create(cls, **given: str | None) -> ColumnRequest:
        if given.get("rewards") is not None and given.get("mean") is not None:
            raise InputError("Use --rewards for a sum or --mean for an average, not both.")
        source = replace(names.SOURCE, option="user" if "user" in given else "source")
        roles = (names.ARM, names.TRIALS, names.REWARDS, names.MEAN, source, names.TIME)
        return cls(*(replace(role, given=given.get(role.option)) for role in roles))

    @property
    def roles(self) -> list[Role]:
        """The roles that identify the header. A title may name a date or a user too."""
        optional = [role for role in (self.source, self.time) if role.given is not None]
        return [self.arm, self.trials, self.rewards, self.mean, *optional]

    def resolve_layout(self, table: Table, options: Options) -> tuple[Table, Layout]:
        """Reshape the table if necessary, detect the other columns, and note the selection."""
        table.has_exact_names = set(table.columns) >= _EXPORT_COLUMNS
        table, request = self._reshape(join_date_and_clock(table), options)
        layout = request._find_columns(table, options)
        check_named_partitions(table, layout.arm, layout.rewards, is_log=layout.trials is None)
        _check_arm_count(table, layout)
        request._add_notes(table, layout)
        return table, layout

    def _reshape(self, table: Table, options: Options) -> tuple[Table, ColumnRequest]:
        has_rewards = self.mean.given or any(
            role.matches(table.columns) for role in (self.rewards, self.mean)
        )
        if (self.arm.given == EACH_COLUMN and EACH_COLUMN not in table.columns) or (
            not (has_rewards or self.arm.given or self.rewards.given)
            and reshaping.are_arm_names(reshaping.find_arm_columns(table))
        ):
            table = reshaping.unpivot_arms(table)
            return table, replace(self, arm=replace(names.ARM, given=table.columns[-1]))
        if has_rewards:
            return table, self
        for column in chain(*names.EVENT.matches(table.columns)):
            events = table.collect_names(column)
            given = None if self.rewards.given == column else self.rewards.given
            roles = (
                replace(names.VIEW_EVENT, given=self.trials.given),
                replace(names.REWARD_EVENT, given=given),
            )
            views, clicks = (reshaping.match_events(events, role) for role in roles)
            if not (views and clicks):
                continue
            for tied, role in zip((views, clicks), roles, strict=True):
                if len(tied) > 1:
                    problem = f"the events {quote_names(tied)} are ambiguous."
                    raise table.make_error(f"{problem} Choose one with --{role.option}.")
            arm = _require_column(table, self.arm, exclude=[column])
            times = find_trial_times(table, self.time, options.date_order, [arm], is_log=True)
            times = None if times is None or times.kind == "label" else times
            joined = reshaping.join_reward_events(table, arm, column, views[0], clicks[0], times)
            source = self.source
            if not source.matches(table.columns) and (ids := names.EVENT_ID.matches(table.columns)):
                source = replace(source, given=source.given or ids[0][0])
            trials = replace(
                names.TRIALS, given="trials" if "trials" in joined.columns else EACH_ROW
            )
            return joined, replace(self, trials=trials, rewards=names.REWARDS, source=source)
        return table, self

    def _find_columns(self, table: Table, options: Options) -> Layout:
        arm = _require_column(table, self.arm)
        rewards, averaged = self._find_rewards(table, options.reward_range not in (None, (0, 1)))
        trials = self._find_trials(table, arm, rewards)
        if len({arm, trials, rewards}) < 3:
            raise table.make_error(
                f"{quote_text(rewards if rewards == trials else arm)} is used twice. Choose "
                "different columns with --arm, --trials and --rewards."
            )
        if trials is None and self.mean.given and self.trials.given is None:
            table.require(self.trials)
        # Impressions imply total clicks. Among people, a rate counts each person once.
        if not (
            self.rewards.given
            or self.mean.given
            or has_column_name(trials or "", names.IMPRESSIONS)
        ):
            rewards = _find_unique_variant(table, rewards)
            conversions = [c for c in table.columns if has_column_name(c, names.CONVERSIONS)]
            if conversions and has_column_name(rewards, names.CLICKS):
                tied = quote_names([rewards, *conversions])
                raise table.make_error(f"{tied} are ambiguous. Choose one with --rewards.")
        used = [arm, trials, rewards]
        source = self._find_source(table, used)
        better = options.better or ("lower" if has_column_name(rewards, names.COSTS) else "higher")
        return Layout(
            arm,
            trials,
            rewards,
            averaged=averaged and trials is not None,
            guessed=self.trials.given is None and self.mean.given is None,
            is_cost=better == "lower",
            source=source,
            is_user=bool(self.source.given) or has_column_name(source or "", names.USERS),
            times=find_trial_times(
                table, self.time, options.date_order, [*used, source], is_log=trials is None
            ),
        )

    def _find_source(self, table: Table, used: list[str | None]) -> str | None:
        """Trackers fill a user id only after a login, so the id that covers most rows is used."""
        candidates = [column for column in table.scalar_columns if column not in used]
        sample = table.sample
        counts = {
            column: int((~sample[column].cast(pl.String).is_in(NULL_TEXTS)).sum())
            for column in candidates
            if has_column_name(column, names.USERS)
        }
        min_count = _MIN_ID_COVERAGE * max(counts.values(), default=0)
        covering = [column for column in candidates if counts.get(column, min_count) >= min_count]
        return find_optional_column(table, self.source, covering)

    def _find_rewards(self, table: Table, has_range: bool) -> tuple[str, bool]:
        """The column of rewards, and whether it holds means if there is a trial count."""
        named_mean = self.mean.given is not None
        # A reward range suggests ratings, not clicks.
        prefers_mean = has_range and self.rewards.given is None and self.mean.matches(table.columns)
        column = None if named_mean or prefers_mean else table.find_column(self.rewards)
        if column is not None:
            return column, bool(names.MEAN.matches([column]))
        column = table.find_column(self.mean)
        # Beside a count of trials, a cost is the amount spent on them.
        if column is None and not names.TRIALS.matches(table.columns):
            column = table.find_column(names.COST)
        return column or _require_column(table, self.rewards), True

    def _find_trials(self, table: Table, arm: str, rewards: str) -> str | None:
        if self.trials.given == EACH_ROW and EACH_ROW not in table.columns:
            return None
        exclude = [arm, rewards]
        # Beside a yes or no, a column such as "site visits" is an attribute of one visitor.
        cells = table.sample.get_column(rewards, default=pl.Series()).to_frame("cell")
        if cells.select(
            parse_number(parse_text(pl.col("cell")), ".").is_in([0.0, 1.0]).all()
        ).item():
            usual = ", ".join(self.trials.usual)
            # In a row about one user, even "sessions" is, unless it is a weight.
            has_users = any(has_column_name(column, names.USERS) for column in table.columns)
            if has_users and has_column_name(rewards, names.OUTCOMES):
                usual = f"{self.trials.usual[0]}, {names.FREQUENCIES}"
            exclude += [column for column in table.columns if not has_exact_name(column, usual)]
        return table.find_column(self.trials, exclude)

    def _add_notes(self, table: Table, layout: Layout) -> None:
        trials = f"trials from {quote_text(layout.trials)}" if layout.trials else "one trial a row"
        table.notes.append(
            f"Read arms from {quote_text(layout.arm)}, {trials} and "
            f"{'means' if layout.averaged else 'rewards'} from {quote_text(layout.rewards)}."
        )
        used = (layout.arm, layout.trials, layout.rewards)
        for role in () if table.has_exact_names else (self.arm, self.trials, self.rewards):
            others = [name for name in chain(*role.matches(table.columns)) if name not in used]
            if others and role.given is None:
                table.notes.append(f"Ignored {quote_names(others)}; override with --{role.option}.")


def find_optional_column(table: Table, role: Role, candidates: Collection[str]) -> str | None:
    """The given column, or the first of the `candidates` that match best."""
    if role.given is not None:
        return table.resolve_column(role.given)
    return next(chain(*role.matches(name for name in table.columns if name in candidates)), None)


def _require_column(table: Table, role: Role, exclude: list[str] | None = None) -> str:
    if (column := table.find_column(role, exclude or ())) is None:
        remedy = f"If each arm has its own column, use --arm {EACH_COLUMN}."
        if role.option == "rewards" and any(map(ADVERSE_OUTCOMES.matches, table.columns)):
            remedy = "If fewer is better, add --better lower."
        elif role.option == "rewards" and (events := names.EVENT.matches(table.columns)):
            remedy = (
                f"If each row is an event, name two values of {quote_text(events[0][0])} with "
                "--trials and --rewards."
            )
        raise table.make_error(f"{table.describe_missing_column(role.option)} {remedy}")
    return column


def _find_unique_variant(table: Table, column: str) -> str:
    """The column such as "Unique clicks" for "Total clicks", or else `column`."""
    by_key = {normalize_column_name(name): name for name in table.columns}
    stem = re.sub("total|unique", "", normalize_column_name(column))
    return by_key.get(f"unique{stem}") or by_key.get(f"{stem}unique") or column


def _check_arm_count(table: Table, layout: Layout) -> None:
    """Detect from the first rows an arm column of visitor IDs, which would exhaust memory."""
    sample = table.sample.get_column(layout.arm, default=pl.Series())
    if 2 * sample.n_unique() < len(sample):
        return
    first_rows = replace(table, cells=table.cells.head(2 * MAX_ARMS))
    if len(first_rows.collect_names(layout.arm)) > MAX_ARMS:
        raise table.make_error(
            f"{quote_text(layout.arm)} names more than {MAX_ARMS:,} arms, which is the limit. "
            "Choose another column with --arm, or fewer rows with --where."
        )
