"""Strict, frozen settings, and one-line errors for wrong ones."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from nprim_models.errors import MAX_ECHOED, InputError, shortened, unknown_name


class Settings(BaseModel):
    """The base of all settings. They are immutable, and refuse unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def parse(model: type[S], values: Mapping[str, Any], source: str = "") -> S:
    """Validate what a user wrote.

    Args:
        model: The class of the settings.
        values: The user's values, as nested dicts.
        source: Where they were written, for the message.

    Raises:
        InputError: With one line on the first wrong key.
    """
    try:
        # Through JSON, strict mode takes a list for a tuple and still refuses `true` for a number.
        return model.model_validate_json(json.dumps(values, default=str), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        key = shortened(".".join(map(str, first["loc"])))
        if first["type"] == "extra_forbidden":
            problem = str(unknown_name("key", key, _keys_beside(model, first["loc"])))
        elif first["type"] == "missing":
            problem = f"{key} is missing"
        elif first["type"] == "value_error":
            problem = ": ".join(filter(None, [key, str(first["ctx"]["error"])]))
        elif first["type"] == "too_long":
            problem = f"{key} has {len(first['input']):,} items; the limit is {first['ctx']['max_length']:,}"
        else:
            problem = f"{key} = {shortened(repr(first['input']))}: {first['msg'][0].lower()}{first['msg'][1:]}"
        raise InputError(f"{source}: {problem}" if source else problem) from None


def _keys_beside(model: Any, location: Sequence[int | str]) -> list[str]:
    """Return the valid dotted keys of the table in which an unknown key stands."""
    for table in location[:-1]:
        if isinstance(table, str):  # and not an index in a list of tables
            annotation = model.model_fields[table].annotation
            model = next(iter(get_args(annotation)), annotation)
    return [".".join(map(str, [*location[:-1], name])) for name in model.model_fields]


def fingerprint(values: Any) -> str:
    """Return a short, stable hash of JSON data."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def differences(old: Any, new: Any, key: str = "") -> list[str]:
    """Describe each leaf at which two pieces of JSON data differ. Each line starts with the leaf's dotted key."""
    if isinstance(old, list) and isinstance(new, list) and len(repr(old)) > MAX_ECHOED:
        old, new = dict(enumerate(old)), dict(enumerate(new))  # shortened, the two could look the same
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            line
            for name in sorted(old.keys() | new.keys())
            for line in differences(old.get(name), new.get(name), f"{key}.{name}" if key else str(name))
        ]
    return [] if old == new else [f"{key} was {shortened(repr(old))} and is now {shortened(repr(new))}"]
