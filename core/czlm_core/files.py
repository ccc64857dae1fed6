"""Files that appear whole or not at all, and their digests."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT = r"\..+\.([0-9a-f]{8}|old)\.partial|\.step-\d+\.partial"
"""The name of a file or a folder that is being written or deleted. Only a kill leaves one behind."""


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder to; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
        follow_umask(draft)
        sync(draft)
        replace(draft, target)
    finally:
        remove(draft)


def write_whole(path: Path, content: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content)


def replace(source: Path, target: Path) -> None:
    """Rename a file or a folder over another. A kill leaves the old one, the new one or neither."""
    old = target.with_name(f".{target.name}.old.partial")
    if target.is_dir():
        remove(old)
        target.rename(old)
    source.replace(target)
    remove(old)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Another file system, or one without links.
        shutil.copyfile(source, target)


def follow_umask(path: Path) -> None:
    """safetensors lets only its owner read a file. Give it its folder's permissions, which the umask set."""
    for file in files_under(path):
        if file.suffix == ".safetensors" and not file.is_symlink():
            with suppress(OSError):  # Some file systems have no permissions to set.
                file.chmod(file.parent.stat().st_mode & 0o666)


def sync(path: Path) -> None:
    """Push a file, or a folder's files, to the disk, so that a lost node cannot leave them empty."""
    for file in files_under(path):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())


def files_under(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())


def stamps(files: Iterable[Path | str]) -> Hashable:
    """Tells, within one process, whether files have changed since they were last read."""
    found = ((os.fspath(file), os.stat(file)) for file in files)  # noqa: PTH116
    return tuple(
        (file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in found
    )


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def folder_digest(folder: Path) -> str:
    return json_digest({str(file.relative_to(folder)): file_digest(file) for file in files_under(folder)})


def json_digest(value: object) -> str:
    digest = hashlib.sha256()
    for part in json.JSONEncoder(sort_keys=True).iterencode(value):  # A task can have gigabytes.
        digest.update(part.encode())
    return digest.hexdigest()


def user_cache(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "czlm" / name
