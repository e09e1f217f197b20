"""Work through stored frames on several cores. Decoding, the kernels and the network all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")

_MAX_THREADS = 8
_AHEAD_PER_THREAD = 16


def map_in_threads(function: Callable[[_Item], _Answer], items: Sequence[_Item]) -> Iterator[_Answer]:
    """In order, and only a little ahead of the caller, so that answers cannot pile up."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[_Answer]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == threads * _AHEAD_PER_THREAD:
                # Half at a time: waking for each answer would take the GIL from the workers.
                ready = [pending.popleft() for _ in range(len(pending) // 2)]
                ready[-1].exception()
                yield from (job.result() for job in ready)
        yield from (job.result() for job in pending)
