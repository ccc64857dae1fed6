"""A model folder and task files in, scores out. Importing this package does not import torch.

These are all the names that czlm uses. Those in `__all__` stay in later releases.
"""

# ruff: noqa: F401

from czlm_core.errors import InputError
from czlm_eval import paper, ranking
from czlm_eval.api import complete, evaluate, glance, task_texts
from czlm_eval.augmentation import variants_of
from czlm_eval.collecting import collect
from czlm_eval.download import fetch, is_fetched
from czlm_eval.encoders import open_encoder
from czlm_eval.evaluation import Evaluation
from czlm_eval.examples import BIO_TAG, number, tidy
from czlm_eval.generation.facts import FactUsage
from czlm_eval.generation.writing import Generated, generate
from czlm_eval.loading import guess_kind, load_task, task_files
from czlm_eval.metrics import entities
from czlm_eval.names import short_names
from czlm_eval.results import RESULTS_FILE, KeptModel, Results, Score, TaskResult
from czlm_eval.rewriting import Variant, rewrite
from czlm_eval.settings import Decoding, EvalSettings, Search, TaskSettings
from czlm_eval.statistics import surely_better
from czlm_eval.store import FILES
from czlm_eval.tables import as_terminal
from czlm_eval.tasks.classification import PAIR_COLUMNS, TEXT
from czlm_eval.training.method import FineTuning
from czlm_eval.units import BEFORE_EMBED, Unit, plan
from czlm_eval.verdicts import verdict

__all__ = ["EvalSettings", "InputError", "Results", "TaskSettings", "evaluate", "task_texts"]
