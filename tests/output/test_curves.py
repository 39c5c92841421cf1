from xml.etree import ElementTree

import numpy as np
import pytest

from flowsieve.output.curves import cumulative_curves


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([0, 0], ["0", "1"]),
        ([np.nan, np.inf], ["0", "1"]),
        ([-1, 5000], ["-10", "0", "10", "1000", "100000"]),
        ([0, 3e38], ["0", "1e+07", "1e+15", "1e+23", "1e+31", "1e+39"]),
    ],
)
def test_any_values_and_any_name_make_a_chart_with_true_ticks(values, ticks):
    samples = {"old": np.zeros(3), "new": np.array(values, np.float32)}
    svg = ElementTree.fromstring(cumulative_curves({"<b>\x01": samples}))
    texts = [element.text for element in svg.iterfind(".//{*}text")]
    assert texts[0] == "<b> "
    assert sorted(texts[-5 - len(ticks) : -5], key=float) == ticks
