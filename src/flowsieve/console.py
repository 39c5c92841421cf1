"""Messages, tables and progress for the person at the terminal."""

import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table

from flowsieve.errors import FlowsieveError

_SECONDS_BETWEEN_LOG_LINES = 15


def _console(stderr: bool) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    # No markup: labels and file names are users' text.
    return Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if is_terminal else 200,
    )


_messages = _console(stderr=True)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def say(message: str, style: str = "") -> None:
    _messages.print(_printable(message), style=style, soft_wrap=True)


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, stdout: bool = False, left: int = 1
) -> None:
    """Print a table whose first `left` columns are text and whose others are numbers."""
    table = Table(
        box=box.SIMPLE_HEAD,
        show_header=any(header),
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for position, title in enumerate(header):
        table.add_column(title, justify="left" if position < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    (_console(stderr=False) if stdout else _messages).print(table)


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


@contextmanager
def progress(
    title: str, total: float | None, hidden: bool = False
) -> Iterator[Callable[[float, str], None]]:
    """Yield `update(done, note)`: a bar on a terminal, an occasional line in a log."""
    started = last_line = time.monotonic()
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[note]}", markup=False),
        console=_messages,
        transient=True,
        redirect_stdout=False,
        disable=hidden or not _messages.is_terminal,
    )
    task = bar.add_task(_printable(title), total=total, note="")

    def update(done: float, note: str) -> None:
        nonlocal last_line
        now = time.monotonic()
        if total and done:
            note += f", up to {duration((now - started) / done * max(total - done, 0))} left"
        bar.update(task, completed=done, note=note)
        if bar.disable and not hidden and now - last_line > _SECONDS_BETWEEN_LOG_LINES:
            last_line = now
            say(f"{title}: {note}")

    if bar.disable:
        yield update
    else:
        with bar:
            yield update


class Countdown:
    """Says now and then how much of a series of runs is left."""

    def __init__(self, title: str, total: int):
        self._title, self._total, self._done, self._worked = title, total, 0, 0
        self._started = self._last_line = time.monotonic()

    def tick(self, is_free: bool = False) -> None:
        """A run that took no work says nothing about those to come."""
        self._done += 1
        self._worked += not is_free
        now = time.monotonic()
        if (
            not is_free
            and self._done < self._total
            and now - self._last_line > _SECONDS_BETWEEN_LOG_LINES
        ):
            self._last_line = now
            left = (now - self._started) / self._worked * (self._total - self._done)
            say(
                f"{self._title}: {self._done} of {self._total} runs, about {duration(left)} left",
                "dim",
            )


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the program with one message, not a traceback, on a fault that the user can mend."""
    # An ASCII locale cannot print every label.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (FlowsieveError, OSError) as error:
        is_about_a_file = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if is_about_a_file else str(error)  # type: ignore[union-attr]
        say(f"Error: {cause}", "red")
        sys.exit(1)
    except KeyboardInterrupt:
        say("Interrupted.")
        sys.exit(130)
