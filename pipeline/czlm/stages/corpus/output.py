"""The last passes: the Parquet shards, and the report that accounts for every document."""

import logging
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import xxhash

from czlm.stages.corpus import scratch
from czlm.stages.corpus.duplicates import boilerplate_in, dropped_in, strip
from czlm.stages.corpus.passages import PassageIndex
from czlm.stages.corpus.plan import Plan
from czlm.stages.corpus.readers.entry import BAD_RECORD
from czlm.stages.corpus.report import (
    BROKEN_LETTERS,
    EVALUATION_TEXT,
    EXAMPLES,
    UNKNOWN_MARKUP,
    CorpusReport,
    Reason,
    Scores,
    SourceReport,
    TaskReport,
)
from czlm.stages.corpus.scratch import ShardStats, encodable, merged, stats_of, table
from czlm.stages.corpus.selection import Scorer
from czlm.stages.corpus.settings import Source
from czlm.stages.corpus.sources import Listing, how_to_convert
from czlm.stages.corpus.tables import rows_of, write_texts
from czlm.stages.stage import Workspace
from czlm_core.files import json_digest

SCHEMA = pa.schema(dict.fromkeys(["id", "text", "source"], pa.string()))
SCORED_SCHEMA = SCHEMA.append(pa.field("score", pa.int32()))
Row = tuple[str, bytes, str, *tuple[int, ...]]
COMPRESSION_LEVEL = 3

log = logging.getLogger(__name__)


def write(plan: Plan, workspace: Workspace, shard: int) -> None:
    name, schema = plan.source_of(shard).name, _schema(plan.source_of(shard))
    scorer = Scorer(workspace, plan.shards[shard].source) if plan.source_of(shard).select else None
    dropped, boilerplate = dropped_in(plan, workspace, shard), boilerplate_in(plan, workspace, shard)
    chosen = {document for (document,) in rows_of(table(workspace, "chosen", plan.shards[shard].source))}
    stats, digest, heldout = ShardStats(), xxhash.xxh3_128(), list[Row]()

    def train() -> Iterator[Row]:
        for document, _, id, text, place in rows_of(table(workspace, "texts", shard)):
            if document in dropped:
                reason, note = dropped[document]
                stats.drop(reason, place, text.decode(), note)
                continue
            if lines := boilerplate.get(document):
                excerpt, rest = text.split(b"\n")[min(lines)].decode(), strip(text, lines)
                stats.edit("boilerplate", place, len(text) - len(rest), excerpt)
                text = rest
            split = "heldout" if document in chosen else "train"
            stats.count(split, len(text))
            digest.update(f"\0{split}\0{name}\0{id}\0".encode() + text)
            row: Row = id, text, name
            if scorer:
                row = *row, (score := scorer(text))
                digest.update(f"\0{score}".encode())
                if document not in chosen:
                    stats.note_score(score, place, text)
            if document in chosen:
                heldout.append(row)
            else:
                yield row

    path = workspace.out / "train" / f"{shard:05d}.parquet"
    write_texts(path, schema, train(), COMPRESSION_LEVEL)
    write_texts(table(workspace, "heldout", shard), schema, heldout)
    if "train" not in stats.amounts:
        path.unlink()
    stats = stats.model_copy(update={"digest": digest.hexdigest()})
    stats.write(scratch.stats_file(workspace, "write", shard))


def finish(plan: Plan, workspace: Workspace, _unit: int) -> None:
    cleaned = stats_of(workspace, "clean", range(len(plan.shards)))
    written = stats_of(workspace, "write", range(len(plan.shards)))
    sources = []
    for index, listing in enumerate(plan.listings):
        own = plan.shards_of(index)
        source = _source_report(listing, [step[shard] for step in (cleaned, written) for shard in own])
        sources.append(source)
        _log(source)
        if source.heldout.documents:
            rows = (row for shard in own for row in rows_of(table(workspace, "heldout", shard)))
            path = workspace.out / "heldout" / f"{index:05d}.parquet"
            write_texts(path, _schema(listing.source), rows, COMPRESSION_LEVEL)
    CorpusReport(
        sources=sources,
        decontamination=_task_reports(workspace, cleaned),
        digest=json_digest([stats.digest for stats in written]),
    ).write(workspace.out / "report.json")


def _schema(source: Source) -> pa.Schema:
    return SCORED_SCHEMA if source.select else SCHEMA


def _scores(all_stats: list[ShardStats]) -> Scores:
    sizes = sum((stats.scores for stats in all_stats), Counter[int]())
    bands = {band: each for stats in reversed(all_stats) for band, each in stats.scored.items()}
    return Scores(bytes=dict(sorted(sizes.items())), examples=dict(bands[band] for band in sorted(bands)))


def _source_report(listing: Listing, all_stats: list[ShardStats]) -> SourceReport:
    return SourceReport(
        **listing.source.model_dump(include={"name", "license", "hub", "filters"}),
        revision=listing.revision,
        files=len(listing.files),
        skipped_files=len(listing.skipped),
        skipped_file_examples=[encodable(name) for name in listing.skipped[:EXAMPLES]],
        **merged(stats.amounts for stats in all_stats),
        dropped=merged(stats.dropped for stats in all_stats),
        edited=merged(stats.edited for stats in all_stats),
        scores=_scores(all_stats) if listing.source.select else None,
    )


def _task_reports(workspace: Workspace, all_stats: list[ShardStats]) -> dict[str, TaskReport]:
    index = PassageIndex.load(workspace.scratch / scratch.INDEX)
    found = index.count_by_task([text for stats in all_stats for text in stats.evaluation_texts])
    passages = sum((stats.passages for stats in all_stats), Counter[int]())
    tasks = scratch.Tasks.read(workspace.scratch / scratch.TASKS).tasks
    return {
        name: report.model_copy(update={"found": found[task], "passages": passages[task]})
        for task, (name, report) in enumerate(tasks.items())
    }


def _log(source: SourceReport) -> None:
    kept = source.train + source.heldout
    reasons = ", ".join(f"{name} {reason.documents:,}" for name, reason in list(source.dropped.items())[:3])
    log.log(
        logging.INFO if 2 * kept.bytes > source.read.bytes else logging.WARNING,
        f"{source.name}: kept {kept.documents:,} of {source.read.documents:,} documents, "
        f"{kept.bytes / 1e6:,.2f} of {source.read.bytes / 1e6:,.2f} MB"
        + (f" (dropped: {reasons})" if reasons else ""),
    )
    if cuts := [each[EVALUATION_TEXT] for each in (source.dropped, source.edited) if EVALUATION_TEXT in each]:
        cut = sum(cuts, Reason())
        share = cut.bytes / source.read.bytes
        log.log(
            logging.INFO if share < 0.01 else logging.WARNING,
            f"{source.name}: decontamination cut {share:.1%} of the text, from {cut.documents:,} documents "
            f"that repeat evaluation texts, for example of the task {cut.examples[0].note}",
        )
    for name in BROKEN_LETTERS, *UNKNOWN_MARKUP.values():
        if lost := source.edited.get(name):
            log.info(f"{source.name}: cut {lost.bytes / source.read.bytes:.1%} of the text for {name}")
    if bad := source.dropped.get(BAD_RECORD):
        first = bad.examples[0]
        log.warning(f"{source.name}: skipped {bad.documents} bad records, first {first.place}: {first.note}")
    if source.skipped_files:
        examples = source.skipped_file_examples
        advice = next(filter(None, map(how_to_convert, examples)), "Set `format` to have them read.")
        log.warning(
            f"{source.name}: skipped {source.skipped_files} files of no known format, "
            f"such as {examples[0]}. {advice}"
        )
