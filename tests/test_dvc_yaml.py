import pytest
from ruamel.yaml import YAML

from tests.helpers import REPOSITORY
from tests.imports import imported_files

STAGES = YAML(typ="safe").load(REPOSITORY / "dvc.yaml")["stages"]


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_lists_exactly_the_modules_that_it_imports(name):
    listed = set()
    for dependency in STAGES[name].get("do", STAGES[name])["deps"]:
        path = REPOSITORY / dependency
        files = path.glob("*.py") if path.is_dir() else [path]
        listed |= {
            file.relative_to(REPOSITORY).as_posix()
            for file in files
            if file.suffix == ".py" and file.stem != "__init__"
        }
    package = "datasets" if name in ("ingest", "sample") else "studies"
    assert listed == imported_files("stage", f"flowsieve.{package}.{name}")
