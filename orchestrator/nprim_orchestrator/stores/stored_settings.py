"""Settings as some release stored them: loading them, and telling whether a request asks for the same."""

from collections.abc import Collection, Mapping
from typing import Any, cast, get_args, get_origin

from nprim_models.core.config_files import flattened
from nprim_models.core.settings import S, Settings, differences


def restored(model: type[S], stored: Mapping[str, Any]) -> S:
    """Load stored settings unchecked, since a later release may refuse them. A field added since takes its default."""
    fields = model.model_fields
    values = {name: _restored(fields[name].annotation, value) for name, value in stored.items() if name in fields}
    return cast(S, model.model_construct(**values))


def _restored(annotation: Any, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_restored(annotation, item) for item in value)
    if isinstance(value, dict) and (model := _model_in(annotation)):
        return restored(model, value)
    return value


def _model_in(annotation: Any) -> type[Settings] | None:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def changes_between(old: Settings, new: Settings, ignored: Collection[str] = ()) -> dict[str, str]:
    """Describe each difference, by its dotted key. `ignored` holds dotted keys, or tables of them."""
    lines = differences(old.model_dump(mode="json"), new.model_dump(mode="json"))
    prefixes = tuple(f"{key}." for key in ignored)
    return {key: line for line in lines if not f"{(key := line.partition(' ')[0])}.".startswith(prefixes)}


def is_stated(settings: Settings, key: str) -> bool:
    """Whether the user set that dotted key, or anything under it, as against leaving it to this release's default."""
    stated = flattened(settings.model_dump(mode="json", exclude_unset=True))
    return any(f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}.") for name in stated)
