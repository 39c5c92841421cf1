"""Which of the project's source files a module imports, directly or not."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"


def _file_of(module):
    path = SOURCE.joinpath(*module.split(".")).with_suffix(".py")
    return path if path.exists() else None


def imported_files(*modules, skip=()):
    """Paths from the repository's root. Imports inside functions count; `skip` names modules."""
    found, waiting = set(), list(modules)
    while waiting:
        module = waiting.pop()
        path = _file_of(module)
        if path is None or path in found or module in skip:
            continue
        found.add(path)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("flowsieve"):
                waiting += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return {path.relative_to(SOURCE.parent).as_posix() for path in found}
