import matplotlib
import pandas as pd
import pytest
from matplotlib.text import Text

from fundusbench.report import plots


@pytest.mark.parametrize("largest", [0.05, 3, 2000])
def test_training_curves_have_plain_ticks_and_room_to_be_seen(largest):
    losses = {f"generator/term_{n}": [largest / (n + 1), -largest / 50] for n in range(7)}
    history = pd.DataFrame({"step": [1, 2], "validation": [0.7, 0.8], **losses})
    with matplotlib.rc_context(plots.THEME):
        figure = plots.training_curves({name: [history] for name in "abcd"})
        figure.draw_without_rendering()
    assert not [text for text in figure.findobj(Text) if text.get_visible() and "$" in text.get_text()]
    assert min(axes.get_position().width for axes in figure.axes) > 0.15
