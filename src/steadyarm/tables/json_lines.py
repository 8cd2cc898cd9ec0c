"""JSON Lines, an array of JSON objects, and Vowpal Wabbit's dsjson."""

import codecs
import json
from contextlib import ExitStack
from typing import IO, Never

import polars as pl

from steadyarm.core.errors import InputError
from steadyarm.tables.cells import flatten_struct
from steadyarm.tables.streams import convert_to_utf8, find_codec, write_temporary

_ACTION_NAME_KEYS = ("_tag", "id", "name")
_PREFIX_BYTES = 256


def scan_json_lines(
    name: str, file: IO[bytes], encoding: str | None
) -> tuple[pl.LazyFrame, pl.Schema]:
    """Every key of any line as a column of text, since a key may hold 1, 0.5 and "1,200".

    The schema has the JSON types, with `pl.String` for a key that has any string.
    """
    codec = find_codec(name, file, encoding)
    with ExitStack() as stack:
        if codec != "utf-8" or file.read(3) == codecs.BOM_UTF8:
            file = stack.enter_context(convert_to_utf8(name, file, codec))
        file.seek(0)
        if file.read(_PREFIX_BYTES).translate(None, b" \t\r\n").startswith(b"[{"):
            file = stack.enter_context(_convert_array(name, file))
        try:
            file.seek(0)
            inferred = pl.scan_ndjson(file, infer_schema_length=None).collect_schema()
        except pl.exceptions.PolarsError:
            inferred = _validate_lines(name, file)
        file.seek(0)
        schema = pl.Schema({key: _convert_to_text(dtype) for key, dtype in inferred.items()})
        # Every line is valid by now, so this ignores only a scalar where others have an object.
        frame = pl.scan_ndjson(file, schema=schema, ignore_errors=True)
    return _convert_dsjson(frame) if "_label_cost" in schema else frame, inferred


def _convert_array(name: str, file: IO[bytes]) -> IO[bytes]:
    """A file with a line for each object of a JSON array."""
    file.seek(0)
    try:
        records = json.load(file)
    except ValueError, RecursionError:
        raise InputError(f"{name} is not one complete JSON array. Export it again.") from None
    return write_temporary(name, (json.dumps(record).encode() + b"\n" for record in records))


def _convert_to_text(dtype: object) -> pl.DataType:
    if isinstance(dtype, pl.List):
        return pl.List(_convert_to_text(dtype.inner))
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return pl.Struct({field.name: _convert_to_text(field.dtype) for field in dtype.fields})
    return pl.String()


def _validate_lines(name: str, file: IO[bytes]) -> pl.Schema:
    """Raise for the first invalid line. Without one, only the types conflict: return the keys."""

    def reject_constant(text: str) -> Never:
        raise ValueError(text)

    keys: dict[str, bool] = {}
    file.seek(0)
    for row, line in enumerate(filter(bytes.strip, file), start=1):
        try:
            for key, value in json.loads(line, parse_constant=reject_constant).items():
                keys[key] = isinstance(value, str) or keys.get(key, False)
        except ValueError, AttributeError, RecursionError:
            raise InputError(
                f"{name}, row {row}: this is not JSON Lines, which has one complete JSON object "
                "on each line, without NaN. Fix or delete the line."
            ) from None
    return pl.Schema({key: pl.String if is_text else pl.Null for key, is_text in keys.items()})


def _convert_dsjson(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Actions are positions from 1 in the context's `_multi`. `a` lists those available."""
    schema = frame.collect_schema()

    def get_key(key: str) -> pl.Expr:
        return pl.col(key) if key in schema else pl.lit(None, pl.String)

    available = pl.concat_list(get_key("a"))
    chosen = pl.concat_list(pl.coalesce(get_key("_label_Action"), available.list.first()))
    features = dict(flatten_struct("c", pl.col("c"), schema["c"])) if "c" in schema else {}
    if (actions := features.pop("c._multi", None)) is not None:
        dtype = frame.select(actions.list.first()).collect_schema().dtypes()[0]
        leaves = list(flatten_struct("", pl.element(), dtype))
        for key in _ACTION_NAME_KEYS:
            if found := [leaf for path, leaf in leaves if path.lower().endswith(f".{key}")]:
                names, index = actions.list.eval(found[0]), pl.element().cast(pl.Int64) - 1
                chosen, available = (
                    names.list.gather(positions.list.eval(index), null_on_oob=True)
                    for positions in (chosen, available)
                )
                break
    return frame.select(
        time=get_key("Timestamp"),
        arm=chosen.list.first(),
        cost=pl.when(get_key("_skipLearn").ne_missing("true")).then("_label_cost"),
        propensity=get_key("_label_probability"),
        **({"available_arms": available} if "a" in schema else {}),
        **features,
    )
