"""How `czlm use` takes its texts and prints its results."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

from rich import box
from rich.table import Column, Table

from czlm.console import out
from czlm.errors import InputError

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
UNDECODED = re.compile(r"[\udc80-\udcff]")

Result = TypeVar("Result")
Row = Sequence[str | float]


@dataclass(frozen=True)
class Lines:
    """The user's texts, without blank lines."""

    origin: str
    numbers: list[int]
    texts: list[str]

    def pairs(self) -> list[tuple[str, str]]:
        pairs = []
        for number, text in zip(self.numbers, self.texts, strict=True):
            match [cell.strip() for cell in text.split("\t")]:
                case [first, second]:
                    pairs.append((first, second))
                case _:
                    raise InputError(
                        f"{self.origin}, line {number}: this is not a pair. "
                        "Put one tab between the two texts, or give exactly two texts as arguments."
                    )
        return pairs


def read(arguments: Sequence[str] | None, file: Path | None) -> Lines:
    """From the arguments, or else one text a line from the file or standard input."""
    if arguments and file:
        raise InputError("There are texts both as arguments and in --file. Give only one of the two.")
    origin = "the arguments" if arguments else str(file or "standard input")
    if arguments:
        lines = list(arguments)
        if UNDECODED.search("".join(lines)):
            raise InputError(
                "The arguments are not in the locale's encoding. Set LANG=C.UTF-8, or use --file."
            )
    elif file is None and sys.stdin.isatty():
        lines = []
    else:
        try:
            content = (file.read_bytes() if file else sys.stdin.buffer.read()).decode("utf-8-sig")
        except OSError as error:
            raise InputError(f"{origin} cannot be read: {error.strerror}. Check --file.") from error
        except UnicodeDecodeError as error:
            raise InputError(
                f"{origin} is not UTF-8 text. Save it as UTF-8, "
                "or pipe it through `iconv -f cp1250 -t utf-8`."
            ) from error
        lines = re.split(r"\r\n|\r|\n", content)
    filled = {number: line.strip() for number, line in enumerate(lines, start=1) if line.strip()}
    if not filled:
        raise InputError(
            f"There is no text in {origin}. Give texts as arguments, with --file or through a pipe."
        )
    return Lines(origin, list(filled), list(filled.values()))


def show(
    lines: Lines,
    key: str,
    results: Sequence[Result],
    as_json: bool,
    headers: Sequence[str],
    rows_of: Callable[[Result], Sequence[Row]],
) -> None:
    """One result for each text: whole under `key` in JSON, or as the table rows that `rows_of` makes."""
    answers = zip(lines.numbers, lines.texts, results, strict=True)
    if as_json:
        print_json({"line": number, "text": text, key: result} for number, text, result in answers)
    else:
        rows = [
            (text if place == 0 else "", *row)
            for _, text, result in answers
            for place, row in enumerate(rows_of(result) or [("none",)])
        ]
        print_table(["text", *headers], rows)


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    for record in records:
        # As bytes: JSON Lines is UTF-8 whatever the locale.
        sys.stdout.buffer.write(json.dumps(record, ensure_ascii=False, default=asdict).encode() + b"\n")


def print_table(headers: Sequence[str], rows: Iterable[Row]) -> None:
    table = Table(
        *(Column(header, overflow="fold") for header in headers), box=box.SIMPLE_HEAD, show_edge=False
    )
    for row in rows:
        # An escape sequence in a text must not reach the terminal.
        table.add_row(
            *(f"{cell:.3f}" if isinstance(cell, float) else CONTROL.sub(" ", str(cell)) for cell in row)
        )
    out.print(table)
