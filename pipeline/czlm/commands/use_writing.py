"""The verbs of `czlm use` that write texts."""

from typing import Annotated, Literal

import typer

from czlm.commands.use_options import Request

Keep = Annotated[list[str] | None, typer.Option(metavar="PHRASE", help="Keep it; may be repeated.")]
Variants = Annotated[int, typer.Option(min=1, help="How many for each text.")]
Seed = Annotated[int, typer.Option(help="Another seed gives other variants.")]


def generate(
    model: str,
    request: Request,
    variants: Variants = 1,
    decoding: Annotated[
        Literal["greedy", "beam", "sample"] | None,
        typer.Option(help="By default beam for one text from a source, and otherwise sample."),
    ] = None,
    temperature: Annotated[float, typer.Option(help="Of sampling. A lower one is safer and duller.")] = 1,
    keep: Keep = None,
    constraints: Annotated[bool, typer.Option(help="Enforce a source's names and numbers.")] = True,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The most tokens to write.")] = None,
    seed: Seed = 0,
) -> None:
    """Continue each prompt or, with a fine-tuned model, write a text from each source."""
    from czlm.use import generate

    lines = request.read()
    results = generate(
        model,
        lines.texts,
        variants=variants,
        decoding=decoding,
        temperature=temperature,
        keep=keep or (),
        constraints=constraints,
        max_tokens=max_tokens,
        seed=seed,
    )
    request.show(
        lines,
        "variants",
        results,
        ["generated", "notice"],
        lambda found: [(each.text, each.notice or "") for each in found],
    )


def rewrite(
    model: str,
    request: Request,
    variants: Variants = 3,
    rate: Annotated[float, typer.Option(min=0, max=1, help="The share of ordinary words to change.")] = 0.15,
    keep: Keep = None,
    seed: Seed = 0,
    generator: Annotated[str | None, typer.Option(metavar="MODEL", help="If it is not beside MODEL.")] = None,
) -> None:
    """Write variants of each text, keeping its numbers, names and marked phrases."""
    from czlm.use import rewrite

    lines = request.read()
    results = rewrite(
        model, lines.texts, variants=variants, rate=rate, keep=keep or (), seed=seed, generator=generator
    )
    request.show(
        lines,
        "variants",
        results,
        ["variant", "score"],
        lambda found: [(variant.text, variant.score) for variant in found],
    )
