"""Versioned JSON files that appear whole or not at all, and the digests that name them."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from czlm_eval.errors import InputError


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def stamps(files: Iterable[Path]) -> tuple[tuple[str, int, int], ...]:
    """Tells, within one process, whether files have changed since they were last read."""
    return tuple((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(path)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)


class Record(Frozen):
    format: int = 1

    def write(self, path: Path, indent: int | None = 2) -> None:
        write_whole(path, self.model_dump_json(indent=indent).encode() + b"\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            version = fields.get("format") if isinstance(fields, dict) else None
            if isinstance(version, int) and version > cls.model_fields["format"].default:
                raise InputError(f"{path} was written by a newer czlm. Upgrade czlm to open it.")
            return cls.model_validate(fields)
        except FileNotFoundError:
            raise InputError(f"{path} does not exist. Run the evaluation first.") from None
        except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
            raise InputError(f"{path} is damaged. Delete it and run the evaluation again.") from error
