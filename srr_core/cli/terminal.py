"""What commands show while they work."""

import contextlib
import sys
from collections.abc import Callable, Iterator


def say(text: str) -> None:
    """Print a line as it is, above the progress bar if there is one."""
    print(text, flush=True)


def warn(text: str) -> None:
    """Print a line to the standard error."""
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Give a function of the share done and a label. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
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
        yield lambda share, label: bar.update(task, completed=share, description=label)
