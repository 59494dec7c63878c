"""Settings from a TOML file, with the command line's options laid over them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli

from nprim_models.core.settings import S, Settings, parse
from nprim_models.errors import InputError

_MAX_BYTES = 2**20  # of a settings file; a larger one is some other file, named by mistake


def load(defaults: S, file: Path | None, options: Mapping[str, Any] | None = None) -> S:
    """Return settings in which options win over the file, and the file over the defaults. None means not given."""
    from_file = changed(defaults, read_toml(file), str(file)) if file else defaults
    return changed(from_file, options or {})


def changed(settings: S, changes: Mapping[str, Any], source: str = "") -> S:
    """Return validated settings with these changes. `source` names where they were written, for a message."""
    return parse(type(settings), overlay(_chosen(settings), changes), source)


def _chosen(settings: Settings) -> dict[str, Any]:
    """Return only what was set on purpose, at any depth, so that the result still knows what the user left alone."""
    chosen = settings.model_dump(mode="json", include=settings.model_fields_set)
    return chosen | {name: _chosen(value) for name, value in settings if isinstance(value, Settings)}


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise InputError(f"{file} is over 1 MiB, too large for a settings file")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        values = tomli.loads(read_text(file))
    except (ValueError, RecursionError) as error:  # also an integer of thousands of digits, and endless nesting
        raise InputError(f"{file} is not valid TOML: {error}") from None
    if not values:
        raise InputError(f"{file} holds no settings")
    return values


def overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested dicts. A value in `above` wins, unless it is None."""
    merged = dict(below)
    for key, value in above.items():
        if isinstance(value, Mapping):
            merged[key] = overlay(below[key] if isinstance(below.get(key), Mapping) else {}, value)
        elif value is not None:
            merged[key] = value
    return merged


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn nested dicts into one with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        inner = flattened(value) if isinstance(value, Mapping) else None
        flat |= {key: value} if inner is None else {f"{key}.{name}": leaf for name, leaf in inner.items()}
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested dicts."""
    values: dict[str, Any] = {}
    for key, value in flat.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        values = overlay(values, value)
    return values
