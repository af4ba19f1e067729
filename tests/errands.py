"""Work for the tests of `distribute`, in a module that other processes can import."""

import logging
import os
import threading
import time
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from samevoice import InputError


@dataclass(frozen=True)
class Model:
    weights: bytes

    @cached_property
    def session(self):
        """Differs for each copy of the model, and cannot be pickled."""
        return threading.Lock(), uuid.uuid4().hex


def visit(block, model, pause_s=0.0):
    time.sleep(pause_s)
    return block, os.getpid(), model.session[1]


def complain(block):
    logging.getLogger("samevoice.errands").warning("block %d is 100%% odd", block)
    if block == 3:
        error = InputError("block 3 is unusable; mend it")
        error.add_note("so is another")
        raise error
    return block


def read(path):
    return Path(path).read_text()


def mark(block, folder):
    (folder / str(block)).touch()


def away(block, parent, errand, *shared):
    """In the process `parent`, only pass the time, so that a helper gets a turn however slowly it starts."""
    return time.sleep(0.02) if os.getpid() == parent else errand(block, *shared)


def hang(_block, folder):
    mark(os.getpid(), folder)
    time.sleep(600)
