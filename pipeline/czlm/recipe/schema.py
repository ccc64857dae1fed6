"""Questions about a settings model's keys, answered from its type annotations."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from czlm_core.settings import leaf_types, section_of


@cache
def fields(model: type[BaseModel], prefix: str = "") -> dict[str, FieldInfo]:
    """Every field at any depth, by dotted key, a section before its keys."""
    found = {}
    for name, field in model.model_fields.items():
        found[key := prefix + (field.alias or name)] = field
        if section := section_of(field):
            found |= fields(section, f"{key}.")
    return found


def key_of(parts: Sequence[str]) -> str:
    """The dotted key of the field, which is the same for each entry of a list."""
    return ".".join(part for part in parts if not part.isdecimal())


def is_text(model: type[BaseModel], parts: Sequence[str]) -> bool:
    """Whether the key takes only a string, so that `007` or `a: b` given for it must stay as typed."""
    field = _field_at(model, parts)
    return field is not None and field.annotation in (str, Path, str | None, Path | None)


def map_paths(
    model: type[BaseModel], tree: Any, change: Callable[[str, str, bool], Any], key: str = ""
) -> Any:
    """Replace each path written as text with `change(key, text, may also be a Hub name)`."""
    if isinstance(tree, list):
        return [map_paths(model, item, change, f"{key}.{index}") for index, item in enumerate(tree)]
    if isinstance(tree, dict):
        return {
            name: map_paths(model, value, change, f"{key}.{name}".lstrip(".")) for name, value in tree.items()
        }
    field = _field_at(model, key.split("."))
    if field is None or not isinstance(tree, str):
        return tree
    if field.json_schema_extra == {"format": "slashed-path-or-name"}:  # A bare word there is a keyword.
        return change(key, tree, True) if "/" in tree else tree
    if field.json_schema_extra == {"format": "word-or-path"} and re.fullmatch(r"[^./*?~$]+", tree):
        return tree
    if field.json_schema_extra == {"format": "path-or-name"}:
        return change(key, tree, True)
    return change(key, tree, False) if Path in leaf_types(field.annotation) else tree


def _field_at(model: type[BaseModel], parts: Sequence[str]) -> FieldInfo | None:
    """For a key within a map, that is the map's field."""
    if not parts:
        return None
    return fields(model).get(key_of(parts)) or _field_at(model, parts[:-1])
