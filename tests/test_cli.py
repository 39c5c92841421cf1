import re
import shlex
import sys
import tomllib

import pytest
import typer
from typer.testing import CliRunner

from flowsieve.cli import app
from tests.helpers import REPOSITORY, run

COMMANDS = typer.main.get_command(app).commands


def printed(*arguments):
    return CliRunner().invoke(app, arguments).stdout


def test_the_help_lists_each_command_whole_under_a_job():
    _, *groups = re.split(r"\n(?:Look at traffic|Manage detectors|Train and study):", printed("-h"))
    assert len(groups) == 3
    assert sorted(re.findall(r"^  (\w+) ", "".join(groups), re.MULTILINE)) == sorted(COMMANDS)
    assert "..." not in "".join(groups)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_example_is_valid(name):
    example = printed(name, "--help").partition("Example:")[2].partition(f"flowsieve {name}")
    assert example[1]
    COMMANDS[name].make_context(name, shlex.split(example[2]))


def test_the_version_is_the_packages():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert printed("--version") == f"flowsieve {project['version']}\n"


def test_the_shell_completes_commands():
    typed = {
        "_FLOWSIEVE_COMPLETE": "complete_bash",
        "COMP_WORDS": "flowsieve sc",
        "COMP_CWORD": "1",
    }
    assert run("flowsieve", env=typed).stdout.split() == ["score"]


@pytest.mark.parametrize("words", [("-q", "score"), ("score", "--quiet")])
def test_quiet_keeps_results_and_warnings(words, command, flows, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSIEVE_QUIET", "")
    (tmp_path / "flows.csv").write_text(flows.to_csv(index=False) + "1,2\n")
    loud, quiet = command("score", "flows.csv"), command(*words, "flows.csv")
    assert quiet.out == loud.out
    kept = [line for line in loud.err.splitlines() if line.startswith(("Warning", "Set aside"))]
    assert quiet.err.splitlines() == kept != loud.err.splitlines()
    assert kept[-1].startswith("Set aside")


def test_light_commands_load_no_heavy_library(detector_folder, flows, tmp_path):
    flows.to_csv(tmp_path / "flows.csv", index=False)

    def loaded(*arguments):
        code = (
            "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
            "from flowsieve.cli import main; main()"
        )
        return set(run(sys.executable, "-c", code, *arguments, cwd=tmp_path).stdout.split())

    assert not loaded("--help") & {"numpy", "pandas", "pydantic"}
    heavy = {"tensorflow", "mlflow", "sklearn", "scipy", "matplotlib"}
    assert not loaded("score", "flows.csv", "--model", detector_folder) & heavy
