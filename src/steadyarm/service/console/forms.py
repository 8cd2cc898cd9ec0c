"""A submitted form, with the error of each field."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import QueryParams

from steadyarm.core.checks import check_number
from steadyarm.core.errors import InputError
from steadyarm.core.text import shorten_name


@dataclass
class Form:
    """`values` keeps the text as entered, so that a page can show it again beside `errors`."""

    values: QueryParams = field(default_factory=QueryParams)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def status(self) -> int:
        return 422 if self.errors else 200

    @contextmanager
    def capture_error(self, field_name: str) -> Iterator[None]:
        """An `InputError` ends the block, and becomes the error of that field."""
        try:
            yield
        except InputError as error:
            self.errors[field_name] = str(error)

    def get_text(self, field_name: str) -> str:
        return self.values.get(field_name, "").strip()

    def parse_number(self, field_name: str, **limits: float) -> float:
        """`limits` are those of `check_number`."""
        text = self.get_text(field_name)
        try:
            number = float(text)
        except ValueError:
            raise InputError(f'The value must be a number, not "{shorten_name(text)}".') from None
        return check_number("The value", number, **limits)

    def parse_percentage(self, field_name: str) -> float:
        """The value as a fraction."""
        return self.parse_number(field_name, at_least=0, at_most=100) / 100


async def _read_form(request: Request) -> Form:
    return Form(QueryParams(await request.body()))


SubmittedForm = Annotated[Form, Depends(_read_form)]
