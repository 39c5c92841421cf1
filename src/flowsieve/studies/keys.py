"""Names for resumable work, which change whenever its result could."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


@cache
def _training_code() -> bytes:
    folders = (_PACKAGE / "models", _PACKAGE / "training")
    files = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    files += [
        _PACKAGE / "evaluation" / name for name in ("confusion.py", "metrics.py", "scores.py")
    ]
    return b"".join(path.read_bytes().replace(b"\r", b"") for path in files)


def work_key(*parts: object) -> str:
    """A short hash of `parts` and of the code that trains models."""
    return hashlib.sha256(repr(parts).encode() + _training_code()).hexdigest()[:12]
