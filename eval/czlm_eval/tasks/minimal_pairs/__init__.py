"""Minimal pairs: does a pretrained model prefer a grammatical sentence to one with a single mistake?

A prediction is the margin between the two log-likelihoods. Nothing is fine-tuned.
"""

from pathlib import Path

from czlm_core.errors import InputError
from czlm_core.lines import format_suffix
from czlm_core.tables import TABLE_SUFFIXES, Column, read_table
from czlm_eval import readers
from czlm_eval.examples import Example, Reading, words_of
from czlm_eval.job import Baseline, Job, Method
from czlm_eval.metrics import mean_of
from czlm_eval.settings import TaskSettings
from czlm_eval.task import TaskKind
from czlm_eval.tasks.minimal_pairs import treebank
from czlm_eval.units import Outcome

TIE = 1e-6


class Likelihood(Method):
    trained = in_title = False
    needs_head = True

    def run(self, job: Job) -> tuple[Outcome, None]:
        import torch

        from czlm_model.inference import LoadedModel
        from czlm_model.likelihood import log_likelihood

        assert job.encoder and job.encoder.with_pretraining_head
        loaded = LoadedModel.of(job.encoder.with_pretraining_head, job.training.max_length)
        if not job.unit.system.is_pretrained:
            torch.manual_seed(job.training.seed)
            loaded.model.load_state_dict(type(loaded.model)(loaded.model.config).state_dict())
        lengths = (
            [len(loaded.tokenizer.encode(text, verbose=False)) for text in own.texts] for own in job.test
        )
        cut = sum(max(own) > loaded.max_length for own in lengths)

        def margin(pair: Example) -> float:
            word = pair.changed if isinstance(pair, treebank.Pair) else None
            good, bad = (log_likelihood(loaded, text, word) for text in pair.texts)
            return good - bad

        return job.outcome(list(map(margin, job.test)), truncated=cut, max_length=loaded.max_length), None


def _by_frequency(job: Job) -> Outcome:
    return job.outcome([_frequency(pair.texts[0]) - _frequency(pair.texts[1]) for pair in job.test])


def _frequency(text: str) -> float:
    from wordfreq import zipf_frequency

    return sum(zipf_frequency(word, "cs") for word in words_of(text))


class MinimalPairs(TaskKind):
    hub_task = "fill-mask"
    readers = ("table", "conllu")
    columns = {
        "text": Column(usual="good|sen|sentencegood|spravne"),
        "text2": Column(usual="bad|wrongsen|sentencebad|spatne"),
    }
    prediction_type = "float64"
    metrics = (
        mean_of("accuracy", "accuracy", lambda _, margin: (0.5 if abs(margin) < TIE else margin > 0, 1)),
    )
    methods = (Likelihood("likelihood"),)
    baselines = (Baseline("frequency", "word frequencies", _by_frequency, comes_with="tfidf"),)
    open_answers = answers_are_parts = True
    stratified = augmentable = False
    recognises = TaskKind.only_has_own_columns

    def files(self, path: Path, task: TaskSettings) -> list[Path]:
        return _treebank(path, task) or super().files(path, task)

    def read(self, path: Path, task: TaskSettings) -> Reading:
        if files := _treebank(path, task):
            if not (pairs := treebank.pairs_of(files, task)):
                raise InputError(
                    f"{path} gives no minimal pairs. Task {task.name} needs some hundreds of Czech sentences "
                    "with lemmas, features and trees, as Universal Dependencies has them."
                )
            return Reading(pairs)
        reading, (file, *_) = Reading(), self.files(path, task)
        for where, cells, *_ in read_table(file, task, self.columns_of(task), reading.left_out):
            reading.add((cells["text"], cells["text2"]), "good", f"{file}, {where}")
        return readers.refuse_empty(reading, path, task)


def _treebank(path: Path, task: TaskSettings) -> list[Path]:
    """Its CoNLL-U files. Together, those of a folder give more pairs than they would one by one."""
    if not path.is_dir():
        return [path] * (readers.locate(path, task)[0] == "conllu")
    shown = (file for file in sorted(path.rglob("*")) if file.is_file() and file.name[0] not in ".~")
    files = list(shown)
    has_table = any(format_suffix(file) in TABLE_SUFFIXES for file in files if file.parent == path)
    wanted = task.reader == "conllu" or (task.reader == "auto" and not has_table)
    return [file for file in files if wanted and format_suffix(file) == ".conllu"]


KIND = MinimalPairs()
