"""A recipe: the settings of every stage, composed, loaded and stored."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, NonNegativeInt, PrivateAttr
from pydantic_core import to_jsonable_python

from czlm import migrate
from czlm.errors import InputError
from czlm.recipe import schema, sweep
from czlm.recipe.defaults import Written, keep
from czlm.recipe.files import read_yaml
from czlm.recipe.overrides import CONFIGS, Layers, Overrides
from czlm.recipe.tasks import listed_tasks, named_task
from czlm.stages.corpus.settings import CorpusSettings
from czlm.stages.embed import settings as embedding
from czlm.stages.embed.settings import EmbedSettings
from czlm.stages.pretrain.settings import PretrainSettings, suited_to
from czlm.stages.release.settings import ReleaseSettings
from czlm.stages.tokenizer.stage import TokenizerSection
from czlm.stages.tokens.settings import TokensSettings
from czlm.training import origin
from czlm.training.settings import ModelSettings
from czlm.trees import Tree, flatten, merge
from czlm_core import records
from czlm_core.files import write_whole
from czlm_core.settings import Settings
from czlm_eval import EvalSettings
from czlm_model.hub import is_sentence_model

STORED = "recipe.yaml"
FORMAT = 5
"""Of a stored recipe. A recipe that a person wrote has no `format`."""
BUDGETS = "pretrain.steps", "pretrain.tokens", "pretrain.flops"
ASK_FOR_A_TOKENIZER = (
    "tokens.from",
    *(f"tokenizer.{key}" for key in ("from", "kind", "vocab_size", "sample_mb")),
)
"""Without one of these, `model.init_from` brings its own."""


class Recipe(Settings):
    seed: NonNegativeInt = Field(default=1, lt=2**32)
    """Seeds the initial weights, the order of the data and the masks."""
    corpus: CorpusSettings = Field(default_factory=CorpusSettings)
    """The texts, and how they are cleaned."""
    tokenizer: TokenizerSection = Field(default_factory=TokenizerSection)
    """The vocabulary."""
    tokens: TokensSettings = Field(default_factory=TokensSettings)
    """The corpus as token ids."""
    model: ModelSettings = Field(default_factory=ModelSettings)
    """The model's family, size and first weights."""
    pretrain: PretrainSettings = Field(default_factory=PretrainSettings)
    """How it is pretrained."""
    embed: EmbedSettings | None = None
    """Trains it to give one vector for a text. Without this section, that stage is left out."""
    eval: EvalSettings = Field(default_factory=EvalSettings)
    """The tasks that it is scored on."""
    release: ReleaseSettings = Field(default_factory=ReleaseSettings)
    """The folders made for the Hub."""

    _written: Written = PrivateAttr(default_factory=Written)
    _layers: Layers = PrivateAttr(default_factory=Layers)

    @property
    def written(self) -> list[str]:
        """The dotted keys that the user set, in a file or as an override."""
        return [key for key in flatten(self._written.keys) if not self._layers.only_shipped(key)]

    @property
    def layers(self) -> Layers:
        return self._layers

    @property
    def has_corpus(self) -> bool:
        return bool(self.corpus.sources or self.corpus.from_run or self.tokens.from_run)

    @property
    def lenders(self) -> dict[str, Path]:
        """The `from` key of each section that sets it."""
        return {name: section.from_run for name, section in self if getattr(section, "from_run", None)}

    @property
    def shared_stages(self) -> list[str]:
        """Those that it takes from its own study. A path that the user gave is absolute."""
        return [name for name, path in self.lenders.items() if not path.is_absolute()]

    def overridden(self, keys: Tree) -> "Recipe":
        """With these keys set, as if they were on the command line."""
        recipe = Recipe.model_validate(merge(self.as_tree(), keys))
        recipe._written = Written(keys=merge(self._written.keys, keys), shipped=self._written.shipped)
        recipe._layers = self._layers
        return recipe

    def paths(self) -> list[tuple[str, str | None, Path]]:
        """Each local path: its key, the name of its source or task, and the path."""
        tree, found = self.as_tree(), []
        leaves = flatten(tree)

        def note(key: str, text: str, may_be_name: bool) -> None:
            if Path(text).is_absolute():
                found.append((key, leaves.get(f"{key.rpartition('.')[0]}.name"), Path(text)))

        schema.map_paths(Recipe, tree, note)
        return found

    def as_tree(self) -> Tree:
        return self.model_dump(mode="json", by_alias=True)


def load(
    name: str | Path,
    overrides: Sequence[str] = (),
    run: Path | None = None,
    resolve: Callable[[str], str] = str,
) -> Recipe:
    """Read a shipped recipe or a file, with what it extends and KEY=VALUE overrides.

    If `run` has been started, its own defaults and shipped files stand in for today's.
    `resolve` gives the model folder or Hub name that `model.init_from` stands for.
    """
    merged = _merged(name, overrides, stored := _started(run))
    tree = merged.tree
    swept = sweep.keys_of(tree.pop(sweep.KEY, None))
    if "format" in tree:  # A stored recipe can be given as a recipe.
        _upgrade(tree, name)
    _take_dimensions(tree, resolve)
    if tasks := _list_at(tree, "eval", "tasks"):
        listed = (own for task in tasks for own in listed_tasks(task, merged))
        tree["eval"]["tasks"] = [named_task(own, merged) if isinstance(own, dict) else own for own in listed]
    if (watched := _list_at(tree, "pretrain", "watch")) and merged.layers.only_shipped("pretrain.watch"):
        # The user may have replaced the tasks that a shipped recipe watches.
        names = [task.get("name") for task in _list_at(tree, "eval", "tasks") if isinstance(task, dict)]
        watched[:] = [name for name in watched if name in names]
    recipe = _with_defaults(tree, merged)
    if stored:
        recipe = merged.validate(Recipe, _with_defaults_of(stored, recipe, tree))
    recipe._written = Written(keys=to_jsonable_python(tree), shipped=merged.used)
    recipe._layers = replace(merged.layers, swept=swept)
    return recipe


def combinations(name: str | Path, overrides: Sequence[str] = (), run: Path | None = None) -> dict[str, Tree]:
    """Of the recipe's `sweep`, which `load` leaves aside. Empty if it has none."""
    merged = _merged(name, overrides, _started(run))
    found = merged.tree.get(sweep.KEY)
    runs = {} if found is None else sweep.combinations(found, merged.place_of(sweep.KEY))
    for key in (override.partition("=")[0] for override in overrides):
        if any(key in values for values in runs.values()):
            raise InputError(f"{key} is swept, so it cannot also be set. Write {sweep.KEY}.{key}=[...].")
    return runs


def _started(run: Path | None) -> Recipe | None:
    return load_stored(run) if run and (run / STORED).exists() else None


def _merged(name: str | Path, overrides: Sequence[str], stored: Recipe | None) -> Overrides:
    kept = stored._written.shipped if stored else {}
    merged = Overrides(Recipe, expand=_expand_shorthands, exclusive=BUDGETS, kept=kept)
    merged.add_file(name, CONFIGS)
    merged.add_overrides(overrides)
    return merged


def store(recipe: Recipe, run: Path) -> None:
    tree = {"format": FORMAT} | recipe.as_tree()
    dump = partial(yaml.safe_dump, sort_keys=False, allow_unicode=True)
    written = dump({"written": recipe._written.model_dump()}, default_flow_style=None)
    text = f"{dump(tree)}# What was set. The other values are defaults.\n{written}"
    write_whole(run / STORED, text.encode())


def load_stored(run: Path) -> Recipe:
    """The recipe of a run folder, exactly as resolved: nothing is expanded or looked up again."""
    path = run / STORED
    if not path.is_file():
        raise InputError(f"{run} is not a run folder: it has no {STORED}. Give the folder named by --out.")
    tree, places = read_yaml(path)
    if not isinstance(tree.get("format"), int):
        raise InputError(f"{path} was not written by czlm, so {run} is no run folder. Choose another folder.")
    written, merged = _upgrade(tree, path), Overrides(Recipe, tree, places)
    recipe = merged.validate(Recipe)
    recipe._written = merged.validate(Written, written, prefix="written.")
    return recipe


def _upgrade(stored: Tree, place: str | Path) -> Tree:
    """Leave only today's settings in a stored recipe. Returns its `written` section."""
    try:
        records.migrate(stored, migrate.RECIPE, FORMAT, place)
    except (TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"{place} has a `format`, but is no whole stored recipe. Remove that key."
        ) from error
    del stored["format"]
    return dict(stored.pop("written", None) or {})


def _with_defaults(written: Tree, merged: Overrides) -> Recipe:
    model = merged.validate(ModelSettings, written.get("model", {}), prefix="model.")
    leaves = flatten(written)
    defaults: Tree = {"pretrain": suited_to(model, leaves.get("pretrain.objective"))}
    if written.get("embed") is not None:
        defaults["embed"] = embedding.suited_to(model)
    keys = {key for key, value in leaves.items() if value is not None}
    if model.init_from and ("tokenizer.trim" in keys or keys.isdisjoint(ASK_FOR_A_TOKENIZER)):
        defaults["tokenizer"] = {"existing": model.init_from}
        # Pretraining damages a sentence model. Only its keys, or a corpus with no other use, ask for that.
        embed = written.get("embed")
        embeds_corpus = isinstance(embed, dict) and (embed.get("corpus_weight") or not embed.get("pairs"))
        adapted = embeds_corpus or "tokenizer.trim" in keys or not written.get("corpus")
        asked = any(key.startswith(f"pretrain.{name}") for key in keys for name in PretrainSettings().shape())
        if adapted and not asked and is_sentence_model(model.init_from):
            defaults["pretrain"]["steps"] = 0
    return merged.validate(Recipe, merge(defaults, written))


def _with_defaults_of(stored: Recipe, recipe: Recipe, written: Tree) -> Tree:
    try:
        today = _with_defaults(stored._written.keys, Overrides(Recipe))
    except InputError:
        today = stored  # Today's defaults do not fit what was written then.
    tree: Tree = keep(recipe.as_tree(), stored.as_tree(), today.as_tree(), written, stored._written.keys)
    if tree["model"] != stored.as_tree()["model"]:  # The rate that was kept suited another model.
        tree["pretrain"] = tree["pretrain"] | {"learning_rate": recipe.pretrain.learning_rate}
    return tree


def _list_at(tree: Tree, section: str, key: str) -> list[Any]:
    entries = tree[section].get(key) if isinstance(tree.get(section), dict) else None
    return entries if isinstance(entries, list) else []


def _expand_shorthands(tree: Tree) -> None:
    """A bare string stands for a path or a task. An empty section changes nothing, but turns `embed` off."""
    for section in [name for name, value in tree.items() if value is None and name in Recipe.model_fields]:
        if section != "embed":
            del tree[section]
    for sources in _list_at(tree, "corpus", "sources"), _list_at(tree, "embed", "pairs"):
        sources[:] = [{"path": entry} if isinstance(entry, str) else entry for entry in sources]
    tasks = _list_at(tree, "eval", "tasks")
    tasks[:] = [_task_of(entry) if isinstance(entry, str) else entry for entry in tasks]


def _task_of(text: str) -> Tree:
    """A shipped task's name, or a file of labelled texts."""
    path = Path(text)
    return {"name": re.sub(r"\W+", "_", path.stem), "path": text} if path.suffix else {"name": text}


def _take_dimensions(tree: Tree, resolve: Callable[[str], str]) -> None:
    """`model.init_from` brings its own."""
    model = tree.get("model")
    if isinstance(model, dict) and isinstance(name := model.get("init_from"), str):
        config = origin.read_config(name := resolve(name), "model.init_from")
        tree["model"] = model | {"init_from": name} | origin.dimensions(config)
