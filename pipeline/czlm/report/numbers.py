"""Numbers as the page shows them."""

PREFIXES = ("", "k", "M", "G", "T", "P", "E", "Z")


def short(number: float, unit: str = "", digits: int = 3) -> str:
    """1234567 is `1.23 M`, or `1.23 MB` with the unit B. A space that does not break joins the two."""
    if 0 < abs(number) < 0.01:
        return f"{number:.1e}".replace(".0e", "e").replace("e-0", "e-")
    for prefix in PREFIXES:  # noqa: B007
        if abs(float(f"{number:.{digits}g}")) < 1000:
            break
        number /= 1000
    return f"{number:.{digits}g}\N{NO-BREAK SPACE}{prefix}{unit}".rstrip()


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
