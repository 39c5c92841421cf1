"""The examples of docs/extend.md, in a project that runs none of the study."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from tests.helpers import REPOSITORY, edit_params, run, tracked_runs

pytestmark = pytest.mark.slow


def examples(language):
    page = (REPOSITORY / "docs/extend.md").read_text(encoding="utf-8")
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


def follow_the_page(project):
    with (project / "src/flowsieve/models/network.py").open("a") as module:
        module.write("\n\n" + examples("python")[0])
    for settings in map(YAML(typ="safe").load, examples("yaml")):
        for section, value in settings.items():
            keys = value if isinstance(value, dict) else {"": value}
            edit_params(project, {f"{section}.{key}".rstrip("."): keys[key] for key in keys})

    header, *rows = (line.split(",") for line in examples("csv")[0].splitlines())
    table = pd.DataFrame(rows * 200, columns=header).assign(id=range(400))
    for name in ("seconds", "bytes_out", "bytes_in"):
        table[name] = table[name].astype(float) * np.random.default_rng(0).lognormal(0, 0.3, 400)
    table.to_csv(project / "data/incoming/connections.csv", index=False)
    return table


def test_a_new_tokenizer_on_a_new_table_becomes_the_champion_without_the_study(new_project):
    table = follow_the_page(new_project)
    said = run("dvc", "repro", cwd=new_project).said
    assert "Features: service (text), seconds, bytes_out, bytes_in." in said
    assert "WARNING" not in said
    trained, registered = tracked_runs(new_project)
    assert (trained.data.params["tokens"], trained.data.params["activation"]) == ("views", "gelu")
    assert registered.data.tags["alias"] == "champion"
    assert json.loads(run("dvc", "status", "--json", "dvc.yaml", cwd=new_project).stdout) == {}

    page = (new_project / "reports/report.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page) == ["Our results", "Figures", "As detectors", "Data"]
    assert not re.search(r"\b(STO|sto|study)\b", re.sub('src="[^"]*"', "", page))

    # This flowsieve is the repository's, which lacks the new layer.
    scored = run("flowsieve", "score", "data/incoming/connections.csv", cwd=new_project).stdout
    assert [row.split(",")[1] for row in scored.splitlines()[1:]] == table["finding"].tolist()

    own_code = {"PYTHONPATH": str(new_project / "src")}
    ranking = run("flowsieve", "run", "leaderboard", cwd=new_project, env=own_code).said
    assert re.search(r"\nviews +100.00 +1.000 .*\nbenign ", ranking)
    said = run("flowsieve", "run", "search", cwd=new_project, env=own_code, check=False).said
    assert "the search needs sto in `compare`" in said
