"""Which files in a stage's folder are czlm's own. It deletes and overwrites no others."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from czlm.errors import InputError
from czlm.stages.manifest import MANIFEST, FileList, Manifest, Stamp
from czlm_core.files import DRAFT, file_digest, link_or_copy, remove

WRITTEN = ".written.json"
"""Stands in for the manifest's list in a folder that is changing, or that has no manifest."""
EDITABLE = (".md", ".csv", ".tex", ".json")
"""Files that a user may edit by hand. A change to any other is damage, which czlm may replace."""
OPTIONAL = (".md", ".onnx")
"""A model is whole without these."""


@dataclass(frozen=True)
class Inventory:
    folder: Path
    globs: Collection[str]
    """Globs of the names that czlm uses here."""

    def listed(self) -> dict[str, Stamp] | None:
        """What the manifest or its stand-in lists; None if only the globs can tell."""
        for name in MANIFEST, WRITTEN:
            if (self.folder / name).is_file():
                with suppress(InputError):  # --restart is the remedy for a damaged record.
                    return FileList.read(self.folder / name).files
                return None
        # A stage that was started has more to show than a few loose files.
        return None if any(file.parent != self.folder for file in self._named()) else {}

    def own(self) -> set[Path]:
        if (listed := self.listed()) is None:
            return self._named()
        files = {self.folder / name: stamp for name, stamp in listed.items()}
        return {file for file, stamp in files.items() if file.is_file() and not _edited(file, stamp)}

    def stamps(self, *, everything: bool = False) -> dict[str, Stamp]:
        """Of the files that the globs name, or of all in a folder that is czlm's alone."""
        files = set(_walk(self.folder)) - {self.folder / MANIFEST} if everything else self._named()
        return {file.relative_to(self.folder).as_posix(): _stamp(file) for file in sorted(files)}

    def missing(self, under: Path) -> list[Path]:
        """Listed files that are gone or cut short."""
        files = {self.folder / name: size for name, (size, _) in (self.listed() or {}).items()}
        return [
            file
            for file, size in files.items()
            if file.is_relative_to(under)
            and not (file.is_file() and (file.suffix in EDITABLE or file.stat().st_size == size))
        ]

    def foreign(self, incoming: Iterable[str] = ()) -> list[Path]:
        """The user's files that have one of czlm's names, or lie in a folder that czlm replaces whole."""
        paths = [PurePath(name) for name in (*self.globs, *incoming)]
        replaced = {path.parent for path in paths if path.parent.name}
        replaced |= {parent for path in paths for parent in path.parents if "[" in parent.name}
        found = {file for pattern in replaced for place in self._glob(pattern) for file in _walk(place)}
        taken = {*paths, *(parent for path in paths for parent in path.parents if parent.name)}
        found |= {place for pattern in taken for place in self._glob(pattern) if not place.is_dir()}
        found |= {place for pattern in paths for place in self._glob(pattern)}
        return sorted(found - self.own())

    def check(self, inputs: Iterable[Path] = (), incoming: Iterable[str] = ()) -> None:
        """Refuse to change the folder while that would cost the user a file."""
        if foreign := self.foreign(incoming):
            more = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
            raise InputError(
                f"czlm did not write {foreign[0]}{more}, or not as it is now, and would have to replace it. "
                "Move it elsewhere, or choose another --out."
            )
        folder = self.folder.resolve()
        for path in (path.resolve() for path in inputs):
            if path.is_relative_to(folder) and any(
                file.resolve().is_relative_to(path) for file in self.own()
            ):
                raise InputError(f"{path} is an input, yet czlm would replace it. Use a copy from elsewhere.")

    def open(self, files: dict[str, Stamp] | None = None) -> None:
        """The folder is no longer finished. Until it is, these files, or all in the globs, are czlm's."""
        FileList(files=files).write(self.folder / WRITTEN)
        remove(self.folder / MANIFEST)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """For a folder that gets no manifest."""
        self.open()
        try:
            yield
            self.sweep()
        finally:
            self.open(self.stamps())

    def close(self, manifest: Manifest) -> None:
        manifest.write(self.folder / MANIFEST)
        remove(self.folder / WRITTEN)

    def clear(self) -> None:
        """Delete czlm's files, and the folders that this leaves empty."""
        if not self.folder.is_dir():
            return
        own = self.own()
        self.open(self.listed())
        self.sweep()
        for file in own:
            file.unlink()
        remove(self.folder / WRITTEN)
        names = [*self.globs, *(str(file.relative_to(self.folder)) for file in own)]
        for top in {self.folder / PurePath(name).parts[0] for name in names}:
            for place, _, _ in os.walk(top, topdown=False):
                with suppress(OSError):
                    Path(place).rmdir()
        with suppress(OSError):
            self.folder.rmdir()

    def install(self, built: Path, manifest: Manifest) -> None:
        """Put a stage's result in place of the last one. After a kill, this can be done again."""
        self.check(incoming=manifest.files or ())
        self.clear()
        self.open(manifest.files)
        shutil.copytree(built, self.folder, copy_function=link_or_copy, dirs_exist_ok=True)
        self.close(manifest)

    def sweep(self) -> None:
        """Delete the drafts that a kill has left. Nothing else may be writing here."""
        for parent in {parent for name in self.globs for parent in PurePath(name).parents} | {PurePath()}:
            for draft in list(self.folder.glob(str(parent / ".*.partial"))):
                if _is_draft(draft.name):
                    remove(draft)

    def _named(self) -> set[Path]:
        return {file for pattern in self.globs for file in self._glob(pattern) if file.is_file()}

    def _glob(self, pattern: str | PurePath) -> Iterator[Path]:
        found = self.folder.glob(str(pattern))
        return (path for path in found if not any(map(_is_draft, path.relative_to(self.folder).parts)))


def check_whole(model: Path) -> Path:
    """Refuse a run's model that has lost a file: without its pooling or its prompts it would still load."""
    folder = model.resolve()
    for stage in folder.parents[:3]:  # A model lies at most as deep as eval/models/ROW/KEY.
        # One of another size may have been saved again on purpose. If it is cut short, it does not load.
        changed = Inventory(stage, ()).missing(folder)
        if gone := [file for file in changed if file.suffix not in OPTIONAL and not file.exists()]:
            raise InputError(
                f"{gone[0]} is missing, as after a purge of scratch space. "
                f"Restore it, or delete {stage} and run its recipe again."
            )
    return model


def _is_draft(name: str) -> bool:
    return bool(re.fullmatch(DRAFT, name))


def _walk(folder: Path) -> Iterator[Path]:
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_draft(name)]
        links = [name for name in folders if Path(place, name).is_symlink()]
        yield from (Path(place, name) for name in names + links if not _is_draft(name))


def _stamp(file: Path) -> Stamp:
    return file.stat().st_size, file_digest(file)[:16] if file.suffix in EDITABLE else ""


def _edited(file: Path, stamp: Stamp) -> bool:
    if file.suffix not in EDITABLE or _stamp(file) == stamp:
        return False
    try:
        return file.suffix != ".json" or json.loads(file.read_bytes()) is not None
    except (ValueError, RecursionError):
        return False
