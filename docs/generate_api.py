"""Writes api.md from the docstrings. Run `python docs/generate_api.py` after changing one."""

import annotationlib
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
#: Each module's prefix in the page, and the names to list if not all of `__all__`.
MODULES = {
    "steadyarm": ("sa", None),
    "steadyarm.auction": ("sa.auction", None),
    "steadyarm.live.stored": ("steadyarm.live.stored", None),
    "steadyarm.client.openfeature": ("steadyarm.client.openfeature", ["Provider"]),
}
HEADING = """# API reference

`python docs/generate_api.py` writes this page from the docstrings. [Reference](reference.md)
groups the names by task, and [Policies](policies.md) lists the built-in policies.
"""


def format_signature(name, function):
    """The parameters with their defaults. Types are in the source, for editors and checkers."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(
            function, annotation_format=annotationlib.Format.STRING
        ).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = re.sub(r"=<.*?>(?=[,)])", "=…", f"{name}{inspect.Signature(parameters)}")
    return textwrap.fill(text, 100, subsequent_indent="    ", break_long_words=False)


def format_docstring(text):
    """Convert sections such as "Args:" to lists, and examples to code blocks."""
    blocks = []
    for block in inspect.cleandoc(text).split("\n\n"):
        if block.startswith((">>>", "    ")):
            block = f"```text\n{block}\n```"
        elif match := re.fullmatch(r"(\w+):\n(.*)", block, re.DOTALL):
            items = re.sub(r"\n {4,}", " ", textwrap.dedent(match[2])).splitlines()
            items = [re.sub(r"^([\w*, ]+):", r"`\1`:", item) for item in items]
            block = f"*{match[1]}:*\n\n" + "\n".join(f"- {item}" for item in items)
        blocks.append(block)
    return "\n\n".join(blocks)


def list_members(cls):
    """The documented public methods and properties, except those of a base that has an entry."""
    members = {}
    for base in cls.__mro__:
        is_listed = base is not cls and base.__name__ in import_module("steadyarm").__all__
        if base.__module__.startswith("steadyarm") and not is_listed:
            members = vars(base) | members
    for name, member in sorted(members.items()):
        function = getattr(member, "__func__", getattr(member, "fget", member))
        is_public = not name.startswith("_") and inspect.isfunction(function)
        if is_public and (docstring := inspect.getdoc(getattr(cls, name))):
            is_property = isinstance(member, property)
            yield (name if is_property else format_signature(name, function)), docstring


def format_entry(name, value):
    parts = [f"## `{name}`"]
    is_class = inspect.isclass(value)
    constructor = value.__init__ if is_class else value
    if inspect.isfunction(constructor):
        parts.append(f"```text\n{format_signature(name, constructor)}\n```")
    parts.append(format_docstring(value.__doc__ or ""))
    for signature, docstring in list_members(value) if is_class else ():
        parts += [f"**`{' '.join(signature.split())}`**", format_docstring(docstring)]
    return "\n\n".join(filter(None, parts))


def create_page():
    entries, seen = [HEADING], set()
    for module_name, (prefix, names) in MODULES.items():
        module = import_module(module_name)
        for name in sorted(names or module.__all__, key=str.lower):
            value = getattr(module, name)
            if (inspect.isclass(value) or inspect.isfunction(value)) and value not in seen:
                seen.add(value)
                entries.append(format_entry(f"{prefix}.{name}", value) + "\n")
    return "\n".join(entries)


if __name__ == "__main__":
    PAGE.write_text(create_page(), encoding="utf-8")
