"""Training in a child process, so that no fault in it can take the viewer down.

PyTorch loads an LLVM that collides with that of Mesa's OpenGL driver. `multiprocessing` would not
do: it runs the user's script again in the child, and that script may open a viewer.

The parent writes the arguments to the child's standard input, and closes it to ask for a stop. So
the child also saves its model and ends if the viewer dies.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import IO, Any

import cloudpickle

import srr_core
from srr_core import SrrError, TrainingStep


def train_in_process(report: Callable[[TrainingStep], None], prior: Any, **options: Any) -> None:
    """Do as `srr_core.train`. If `report` raises, wait until the model so far is saved."""
    # An instance travels with its class, so a prior that was defined in the console works too.
    arguments = cloudpickle.dumps(options | {"prior": srr_core.registry().create("prior", prior)})
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child:
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError):  # The exit status tells of a child that has died.
                child.stdin.write(arguments)
                child.stdin.flush()
            for step in _steps(child.stdout):
                report(step)
        finally:
            with suppress(BrokenPipeError):
                child.stdin.close()
            for _ in _steps(child.stdout):  # Saving may yet fail.
                pass
            if status := child.wait():
                cause = f"signal {-status}" if status < 0 else f"exit status {status}"
                raise SrrError(
                    f"training crashed ({cause}); the terminal may show why. "
                    "Train goes on from the last checkpoint"
                )


def _steps(stream: IO[bytes]) -> Iterator[TrainingStep]:
    """Yield the child's steps until it ends, and raise its error."""
    with suppress(EOFError, pickle.UnpicklingError):
        while not isinstance(message := pickle.load(stream), Exception):
            yield message
        raise message


def _main() -> None:
    # Whatever training prints goes to standard error, and not among the messages.
    messages = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    options = pickle.load(sys.stdin.buffer)
    parent = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    parent.start()
    try:
        with closing(srr_core.train(**options)) as steps, suppress(BrokenPipeError):
            for step in steps:
                pickle.dump(step, messages)
                if not parent.is_alive():
                    break
    except (SrrError, OSError) as error:
        pickle.dump(SrrError(str(error)), messages)


if __name__ == "__main__":
    _main()
