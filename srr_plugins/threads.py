"""The threads of a whole-image step."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from srr_core import Observation

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")


def in_parallel[Item, Outcome](
    function: Callable[[_Item], _Outcome], items: Sequence[_Item], observation: Observation
) -> Iterator[_Outcome]:
    """Do as `map`, on the threads that this plane may use, until the run is cancelled."""

    def call(item: _Item) -> _Outcome:
        observation.checkpoint()
        return function(item)

    if min(len(items), observation.workers) < 2:
        yield from map(call, items)
    else:
        with ThreadPoolExecutor(observation.workers, "srr") as pool:
            yield from pool.map(call, items)
