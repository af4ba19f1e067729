"""Helper processes for a long job, since threads that read audio spend much of their time waiting for the GIL.

The job starts on threads, so a short one pays nothing. Once enough work is seen to remain, helpers start in the
background, and each thread but one hands its blocks to a helper that is ready. A helper is a fresh interpreter on two
pipes. Unlike those of `multiprocessing`, it never imports the user's script, and it ends when its parent does.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import IO, Any

from samevoice.errors import InputError
from samevoice.parallel.allocator import keep_freed_memory
from samevoice.parallel.parcels import Parcel, delivered, perform
from samevoice.parallel.threads import Block, Result, map_blocks, worker_count

#: Starting a helper costs about a second, so there is one for each so many seconds of work that remain.
WORTH_S = 3.0
_LOOK_EVERY_S = 0.05
_READY = b"samevoice\n"
_ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")

log = logging.getLogger(__name__)


def map_with_helpers(
    function: Callable[..., Result], blocks: Sequence[Block], shared: tuple[Any, ...]
) -> Iterator[Result]:
    with closing(_Team(function, shared, len(blocks))) as team:
        yield from map_blocks(team.work, blocks)


class _Helper:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def take(self, job: Parcel) -> bool:
        """Hand over the job, and wait to hear whether it could be opened."""
        _send(self._requests, job)
        return self._answers.readline(len(_READY)) == _READY

    def ask(self, block: Parcel) -> bytes:
        _send(self._requests, block)
        return pickle.load(self._answers)

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._answers.close()
        with suppress(OSError):  # it held bytes that can no longer be written
            self._requests.close()


class _Team:
    """This process and its helpers, on one job."""

    def __init__(self, function: Callable[..., Any], shared: tuple[Any, ...], n_blocks: int) -> None:
        self._function, self._shared = function, shared
        self._waiting, self._begun_here = n_blocks, 0
        self._helpers: list[_Helper] = []
        self._idle: deque[_Helper] = deque()
        self._lock, self._over = threading.Lock(), threading.Event()
        threading.Thread(target=self._recruit, args=[worker_count() - 1], daemon=True).start()

    def work(self, block: Any) -> Any:
        with self._lock:
            self._waiting -= 1
            helper = self._idle.popleft() if self._idle else None
            self._begun_here += helper is None
        if helper is not None:
            try:
                answer = helper.ask(Parcel.of(block))
                self._idle.append(helper)
                return delivered(answer)
            except InputError:
                raise
            except Exception:  # it died, or the block holds something that only this process knows
                log.debug("a helper process failed, so its block is done here", exc_info=True)
        return self._function(block, *self._shared)

    def close(self) -> None:
        with self._lock:
            self._over.set()
        for helper in self._helpers:
            helper.end()

    def _recruit(self, most: int) -> None:
        started_s, job, count = time.process_time(), None, 0
        try:
            while count < most and not self._over.wait(_LOOK_EVERY_S):
                # Blocks that are under way count as done, so this errs on the low side.
                remaining_s = (time.process_time() - started_s) / max(self._begun_here, 1) * self._waiting
                while count < most and remaining_s >= (count + 1) * WORTH_S:
                    with self._lock:
                        if self._over.is_set():
                            return
                        self._helpers.append(helper := _Helper())
                    job, count = job or Parcel.of((self._function, self._shared)), count + 1
                    threading.Thread(target=self._brief, args=[helper, job], daemon=True).start()
        except Exception:  # the threads do the whole job anyway
            log.debug("no helper process could be started", exc_info=True)

    def _brief(self, helper: _Helper, job: Parcel) -> None:
        with suppress(OSError, ValueError):  # it died, or the job is over and its pipes are closed
            if helper.take(job):
                self._idle.append(helper)


def serve() -> None:
    """The life of a helper: take a job, then answer for one block after another."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent ends its helpers
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1):  # so that no library touches the pipes
        os.dup2(nowhere, standard)
    inbox: SimpleQueue[Parcel] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:  # the parent is gone, however it ended
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    keep_freed_memory()
    job = inbox.get()
    _ = job.content
    answers.write(_READY)
    answers.flush()
    while True:
        _send(answers, perform(job, inbox.get()))


def _send(pipe: IO[bytes], message: Parcel | bytes) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
