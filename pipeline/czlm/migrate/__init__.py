"""Earlier stored formats to today's. No other file of this package knows them.

A run behaved in some way before a key existed. A step writes that into the record, so that nothing is stale.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from czlm.trees import Tree, merge
from czlm_core.records import Migrations


def _settings_2_to_3(settings: Tree) -> None:
    _fill(settings.get("pretrain"), exchange_precision="fp32")  # Only format 1 lacks it.
    _fill(settings.get("corpus"), decontaminate_train=True)
    for source in settings.get("corpus", {}).get("sources", ()):
        _fill(source, markdown=False, drop_broken_letters=False)
    _fill(settings.get("eval"), min_steps=0, score_start=False)


def _settings_3_to_4(settings: Tree) -> None:
    _fill(settings.get("model"), initialisation="stock", classifier_pooling="cls")
    _fill(settings.get("pretrain"), optimizer="adamw")


def _settings_4_to_5(settings: Tree) -> None:
    """Also in what a recipe's `written` section holds."""
    for section in _sections(settings):
        for key in "reading_rules", "keep_template":
            section.pop(key, None)
        for key, old, new in ("schedule", "plateau", "wsd"), ("kind", "sentiment", "classification"):
            if section.get(key) == old:
                section[key] = new
    _fill(settings.get("pretrain"), causal_share=0.0)
    for task in (settings.get("eval") or {}).get("tasks", ()):
        _fill(task, any_typing=False)


def _recipe_2_to_3(recipe: Tree) -> None:
    """It did not record what was written, so that is whatever differs from the defaults of its time."""
    then = yaml.safe_load(Path(__file__).with_name("defaults-of-format-2.yaml").read_bytes())
    model = recipe["model"]
    defaults = merge(then["defaults"], then["presets"].get(model["architecture"], {}).get(model["size"], {}))
    if model["init_from"]:
        defaults["pretrain"]["learning_rate"] = min(defaults["pretrain"].get("learning_rate", 1), 1e-4)
    unshipped = {f"tasks/{task['name']}.yaml": None for task in recipe["eval"]["tasks"]}
    keys = _without({key: value for key, value in recipe.items() if key != "format"}, defaults)
    recipe["written"] = {"keys": keys, "shipped": unshipped | then["shipped"]}
    _settings_2_to_3(recipe)


def _manifest_1_to_2(manifest: Tree) -> None:
    manifest["fingerprint"] = fingerprint = manifest.pop("basis")
    if manifest["stage"] == "tokenizer":
        fingerprint["settings"] = {"tokenizer": fingerprint["settings"]}


def _manifest_2_to_3(manifest: Tree) -> None:
    """Its settings may be of any earlier format. A step leaves later ones as they are."""
    for step in SETTINGS.values():
        step(manifest["fingerprint"]["settings"])
    if manifest["stage"] == "tokenizer":
        manifest["fingerprint"]["inputs"]["the tokenizer's own model"] = None


SETTINGS: Migrations = {2: _settings_2_to_3, 3: _settings_3_to_4, 4: _settings_4_to_5}
"""For pretraining's state.json and summary.json, which have a recipe's sections and its formats."""
RECIPE: Migrations = {**SETTINGS, 2: _recipe_2_to_3}
MANIFEST: Migrations = {1: _manifest_1_to_2, 2: _manifest_2_to_3}


def _fill(section: Tree | None, **values: Any) -> None:
    if section and section != {"steps": 0}:  # That is all that a manifest says of no pretraining.
        section.update(values | section)


def _sections(tree: Any) -> Iterator[Tree]:
    if isinstance(tree, dict):
        yield tree
    for value in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _sections(value)


def _without(values: Any, defaults: Any) -> Any:
    """The defaults of a list's entries are given as those of one entry."""
    if isinstance(values, list):
        return [_without(entry, defaults) for entry in values]
    if not isinstance(values, dict) or not isinstance(defaults, dict):
        return values
    rest = {
        key: _without(value, defaults.get(key))
        for key, value in values.items()
        if value != defaults.get(key, ...)
    }
    return {key: value for key, value in rest.items() if value != {}}
