"""Arguments that several commands share."""

from typing import Annotated

import typer

RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A shipped recipe's name, or a YAML file.")
]
OverridesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as pretrain.steps=200.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
