"""A registered model carries all the code that it runs."""

import sys

import pytest

from flowsieve.base.paths import BUNDLED
from flowsieve.lab.registry.packaging import package
from tests import zeek
from tests.helpers import run

# Without the libraries of flowsieve that a model's requirements leave out.
PREDICT = """
import sys
required = {line.partition("==")[0] for line in open("model/requirements.txt")}
others = "babel communityid dvc keras leather onnx psutil python_calamine rich ruamel tensorflow typer xopen"
sys.modules.update(dict.fromkeys(set(others.split()) - required))
import mlflow, pandas
model = mlflow.pyfunc.load_model("model")
assert "/model/code/" in sys.modules["flowsieve"].__file__
print(*model.predict(pandas.read_csv("request.csv"))[sys.argv[1]], sep="\\n")
"""


def predicted(detector, request, column, folder):
    package(detector, folder / "model")
    request.to_csv(folder / "request.csv", index=False)
    return run(sys.executable, "-c", PREDICT, column, cwd=folder).stdout.splitlines()


@pytest.mark.slow
def test_a_model_of_flows_scores_from_its_own_copy(detector_folder, all_flows, scored, tmp_path):
    verdicts = predicted(detector_folder, all_flows, "verdict", tmp_path)
    assert verdicts == scored["verdict"].tolist()


@pytest.mark.slow
def test_a_model_of_hosts_detects_from_its_own_copy(tmp_path):
    assert predicted(BUNDLED, zeek.port_scan(), "kind", tmp_path) == ["port scan"]


def test_mlflow_is_quiet_when_packaging_is_the_first_to_load_it():
    code = (
        "import logging, flowsieve.lab.registry.packaging;"
        "logging.getLogger('mlflow.utils.environment').warning('noise')"
    )
    assert run(sys.executable, "-c", code).said == ""
