"""Run one stage of dvc.yaml: python src/stage.py NAME [ARGUMENT].

Starting here puts this src/ first on the import path. So the code that runs is the code that DVC
hashed, also in the temporary copy of a queued experiment.
"""

import signal
import sys
from importlib import import_module

from flowsieve.console import plain_errors
from flowsieve.files import check_disk_space
from flowsieve.params import load_params

if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    # So that `kill` unwinds like Ctrl-C: drafts are removed and runs are marked.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with plain_errors():
        params = load_params()
        check_disk_space()

        import_module(f"flowsieve.stages.{name}").run(params, *arguments)
