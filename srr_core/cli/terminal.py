"""What commands show while they work."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: str) -> None:
    """Print a line, above the progress bar if there is one."""
    print(_inert(text), flush=True)


def warn(text: str) -> None:
    """Print a line to the standard error."""
    print(_inert(text), file=sys.stderr, flush=True)


def _inert(text: str) -> str:
    """Spell out control characters, with which a name could drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


@contextlib.contextmanager
def progress_bar(hidden: bool = False) -> Iterator[Callable[[float, str], None]]:
    """Give a function of the share done and a label. Only a terminal shows the bar."""
    if hidden or not sys.stderr.isatty():
        yield lambda share, label: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, label: bar.update(task, completed=share, description=_inert(label))
