"""The files of a source: which they are, in what format, and a cheap digest of their content."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import xxhash

from czlm.errors import InputError
from czlm.stages.corpus import hub
from czlm.stages.corpus.readers.entry import File
from czlm.stages.corpus.settings import CorpusSettings, Format, Source
from czlm.stages.inputs import READ_WHOLE_BYTES
from czlm_core.lines import format_suffix

EXTENSIONS: dict[str, Format] = {
    "txt": "text", "text": "text", "md": "markdown", "markdown": "markdown",
    "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl",
    "parquet": "parquet", "csv": "csv", "tsv": "tsv", "xml": "mediawiki",
    "vert": "vertical", "vrt": "vertical", "conllu": "conllu",
    "warc": "warc", "wet": "warc", "html": "html", "htm": "html",
}  # fmt: skip

WITHOUT_MARKDOWN: dict[str, Format | None] = {"md": "text", "markdown": None}

TO_CONVERT = {
    ".pdf": ("a PDF", "pdftotext -enc UTF-8 FILE"),
    ".docx": ("a Word document", "pandoc FILE -t plain -o FILE.txt"),
    ".odt": ("an OpenDocument text", "pandoc FILE -t plain -o FILE.txt"),
    ".rtf": ("an RTF document", "pandoc FILE -t plain -o FILE.txt"),
    ".epub": ("an e-book", "pandoc FILE -t plain -o FILE.txt"),
    ".doc": ("a Word document", "libreoffice --headless --convert-to txt FILE"),
}
"""What such a file is, and a command that makes text of it."""

PROBES, PROBE_BYTES = 1024, 4096


@dataclass(frozen=True)
class Listing:
    source: Source
    files: tuple[File, ...] = ()
    skipped: tuple[str, ...] = ()
    """Names of the files whose extension tells no format."""
    revision: str | None = None


def list_sources(settings: CorpusSettings) -> tuple[Listing, ...]:
    """What is on disk now: nothing for files that were purged, or a data set not yet fetched."""
    return tuple(_list(source, round(settings.max_record_mb * 1e6)) for source in settings.sources)


def examples_of(source: Source, settings: CorpusSettings) -> list[Listing]:
    """Of the paths under its `select.like`."""
    paths = (entry for entry in (source.select.like if source.select else ()) if entry.is_absolute())
    limit = round(settings.max_record_mb * 1e6)
    return [_list(Source(name="select.like", path=path), limit) for path in paths]


def _list(source: Source, limit: int) -> Listing:
    if source.path is None:
        if (copy := hub.local_copy(source)) is None:
            return Listing(source)
        paths = hub.parts_of(source, copy)
        parts = (File(path, path.name, "parquet", path.stat().st_size, source, limit) for path in paths)
        return Listing(source, tuple(parts), revision=copy.revision)
    files, skipped = [], []
    formats = EXTENSIONS if source.markdown else EXTENSIONS | WITHOUT_MARKDOWN
    for name, path in sorted(_matches(source.path)):
        # Wikimedia names the parts of a dump pages-articles1.xml-p1p41242.bz2.
        format = source.format or formats.get(format_suffix(path).lstrip(".").partition("-")[0])
        if format is None:
            skipped.append(name)
        elif not path.is_file():
            raise InputError(f"{path} is a broken link or no regular file. Mend it or remove it.")
        else:
            files.append(File(path, name, format, path.stat().st_size, source, limit))
    return Listing(source, tuple(files), tuple(skipped))


def require_files(listing: Listing) -> None:
    source = listing.source
    if listing.files:
        return
    if source.hub:
        raise InputError(f"Source {source.name!r}: {source.hub} is not downloaded yet. Run `czlm fetch`.")
    for name in listing.skipped:
        if advice := how_to_convert(name):
            raise InputError(f"Source {source.name!r}: {advice}")
    if listing.skipped:
        raise InputError(
            f"Source {source.name!r}: the name of {listing.skipped[0]} in {source.path} tells no format. "
            f"Set the source's `format` to one of {', '.join(dict.fromkeys(EXTENSIONS.values()))}."
        )
    raise InputError(f"Source {source.name!r}: there is no file at {source.path}. Check its `path`.")


def how_to_convert(name: str) -> str | None:
    if not (known := TO_CONVERT.get(Path(name).suffix.lower())):
        return None
    return (
        f"{name} is {known[0]}, which czlm does not read. "
        f"Convert such files to text first, as with `{known[1]}`."
    )


def _matches(pattern: Path) -> Iterator[tuple[str, Path]]:
    if pattern.exists():
        base, found = pattern if pattern.is_dir() else pattern.parent, [pattern]
    else:
        base = next((parent for parent in pattern.parents if parent.is_dir()), pattern.parent)
        # Only the part below `base` is a pattern: the folders above may have brackets in their names.
        names = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
        found = [base / name for name in names]
    for path in {file for match in found for file in _walk(match)}:
        yield path.relative_to(base).as_posix(), path


def _walk(path: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}. Check its permissions.")

    if not path.is_dir():
        yield path
        return
    hidden = re.compile(r"\.|__MACOSX$").match
    for folder, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        # A run folder may lie among its own sources.
        folders[:] = [name for name in folders if not hidden(name) and not _is_run(Path(folder, name))]
        yield from (Path(folder, name) for name in names if not hidden(name))


def _is_run(folder: Path) -> bool:
    return (folder / "recipe.yaml").is_file() and (folder / "logs").is_dir()


def content_digest(listing: Listing) -> str | None:
    """Of every byte up to 256 MB; beyond that, of every file's size and of a few MB spread over the files.

    A Hub data set is known by its commit.
    """
    if listing.revision or not listing.files:
        return listing.revision
    files = listing.files
    digest = xxhash.xxh3_128(repr([(file.format, file.size) for file in files]).encode())
    whole = sum(file.size for file in files) <= READ_WHOLE_BYTES
    probes = max(2, PROBES // len(files))
    for file in files if whole else files[:: 1 + len(files) // PROBES]:
        try:
            with file.path.open("rb") as stream:
                if whole:
                    while block := stream.read(1 << 20):
                        digest.update(block)
                    continue
                for probe in range(probes):
                    stream.seek(max(0, file.size - PROBE_BYTES) * probe // (probes - 1))
                    digest.update(stream.read(PROBE_BYTES))
        except OSError as error:
            raise InputError(f"{file.path} cannot be read: {error.strerror}. Check the file.") from error
    return digest.hexdigest()
