"""A corpus split as a list of Parquet row groups, which can be read one at a time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from czlm.errors import InputError
from czlm.stages.corpus.report import CorpusReport
from czlm.stages.tokens.format import Split


@dataclass(frozen=True)
class RowGroup:
    file: str
    """Relative to the corpus's folder."""
    number: int
    size: int
    """About how many bytes of text it holds, of those that are kept."""
    lowest_score: int | None = None
    """Of the documents that its source's `select` keeps."""

    def read(self, corpus: Path, columns: list[str]) -> pa.Table:
        columns = columns + ["score"] * (self.lowest_score is not None)
        try:
            with pq.ParquetFile(corpus / self.file) as file:
                table = file.read_row_group(self.number, columns=columns, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise _damaged(corpus / self.file, error) from error
        return (
            table
            if self.lowest_score is None
            else table.filter(table["score"].to_numpy() >= self.lowest_score)
        )


def row_groups(corpus: Path, split: Split, keep: Mapping[str, float]) -> dict[str, list[RowGroup]]:
    """Each source's row groups, in the corpus's order, of which `keep` selects a share. No text is read."""
    groups: dict[str, list[RowGroup]] = {}
    scores = {source.name: source.scores for source in CorpusReport.of(corpus).sources} if keep else {}
    lowest = {name: own.lowest_kept(keep[name]) for name, own in scores.items() if own and name in keep}
    for path in sorted((corpus / split).glob("*.parquet")):
        try:
            with pq.ParquetFile(path) as file:
                if not file.metadata.num_rows:
                    continue
                source = next(file.iter_batches(batch_size=1, columns=["source"]))["source"][0].as_py()
                text = file.schema_arrow.get_field_index("text")
                for number in range(file.num_row_groups):
                    if (group := file.metadata.row_group(number)).num_rows:
                        size = math.ceil(group.column(text).total_uncompressed_size * keep.get(source, 1))
                        own = RowGroup(f"{split}/{path.name}", number, size, lowest.get(source))
                        groups.setdefault(source, []).append(own)
        except (OSError, pa.ArrowInvalid) as error:
            raise _damaged(path, error) from error
    return groups


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read ({error}). Restore it, or rebuild it with --restart corpus.")
