from types import SimpleNamespace

import pytest

from czlm.report.curves import MOST_POINTS, points
from czlm.report.numbers import short


@pytest.mark.parametrize(
    ("number", "unit", "text"),
    [
        (0, "", "0"),
        (0.00025, "", "2.5e-4"),
        (0.125, "", "0.125"),
        (812, "B", "812 B"),
        (999_600, "", "1 M"),
        (206e9, "B", "206 GB"),
        (-1500, "B", "-1.5 kB"),
    ],
)
def test_numbers_are_shortened(number, unit, text):
    assert short(number, unit) == text.replace(" ", "\N{NO-BREAK SPACE}")


def test_a_long_run_is_drawn_as_means_of_neighbouring_steps():
    run = SimpleNamespace(metrics=[{"step": step, "loss": step % 2} for step in range(10 * MOST_POINTS)])

    assert points(run, "step", "loss") == ([4.5 + 10 * n for n in range(MOST_POINTS)], [0.5] * MOST_POINTS)
