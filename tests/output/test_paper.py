import math

import pandas as pd

from flowsieve.output.canvas import canvas, picture
from flowsieve.output.page import Section, Table
from flowsieve.output.paper import write_exports
from flowsieve.output.wording import plus_minus, with_range


def test_tables_keep_their_numbers_intervals_and_seeds_and_text_stays_text(tmp_path):
    rows = [
        [r"=A1 \input{x} 5% a_b", "14,398", plus_minus((0.123456, 0.1, 0.146912), 100, 1)],
        ["sto", "", with_range((-0.5, math.nan, math.nan), 100, 1, "+")],
    ]
    table = Table(["model", "rows", "gain − STB"], rows, seeds=[[42, 1], [42]])
    parts = ["Prose.", table, picture("Figure 1. STO's gain", canvas()[0], "caption")]
    write_exports(tmp_path / "out", [Section("Our results", parts)], "700 flows.", [42, 1])

    frame = pd.read_csv(tmp_path / "out/our-results.csv")
    assert frame.iloc[0].tolist() == [
        f"'{rows[0][0]}",
        14398,
        12.3456,
        10,
        14.6912,
        "42 1",
        "700 flows.",
    ]
    assert frame["gain − STB"][1] == -50
    latex = (tmp_path / "out/our-results.tex").read_text()
    assert r"=A1 \textbackslash{}input\{x\} 5\% a\_b & 14,398 & 12.3 $\pm$ 2.3 & 42 1 \\" in latex
    assert latex.isascii()
    assert (tmp_path / "out/figure-1-stos-gain.pdf").read_bytes().startswith(b"%PDF")
