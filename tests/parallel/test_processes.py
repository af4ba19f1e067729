import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from contextvars import copy_context
from itertools import islice, takewhile
from pathlib import Path

import errands
import psutil
import pytest

import samevoice
from samevoice import InputError, progress
from samevoice.parallel import distribute, processes, threads, worker_count

BLOCKS = range(10_000)


@pytest.fixture(autouse=True)
def two_cores():
    with samevoice.workers(2):
        yield


@pytest.fixture
def long_job(monkeypatch):
    monkeypatch.setattr(processes, "WORTH_S", 0)


def from_helpers(errand, blocks, *shared):
    with closing(distribute(errands.away, blocks, os.getpid(), errand, *shared)) as results:
        yield from (result for result in results if result is not None)


def test_a_short_job_starts_no_process(monkeypatch):
    started = []
    monkeypatch.setattr(processes, "_Helper", lambda: started.append(1))
    visits = list(distribute(errands.visit, range(8), errands.Model(b""), 0.04))
    assert [block for block, *_ in visits] == list(range(8))
    assert not started


@pytest.mark.usefixtures("long_job")
def test_a_helper_gets_the_model_once_without_its_cache_and_ends_with_the_job():
    model = errands.Model(b"weights")
    own = model.session[1]
    with closing(from_helpers(errands.visit, BLOCKS, model)) as results:
        blocks, pids, copies = zip(*islice(results, 20), strict=True)
    assert list(blocks) == sorted(blocks)
    assert len(set(pids)) == len(set(copies) - {own}) == 1
    assert not psutil.pid_exists(pids[0])


@pytest.mark.usefixtures("long_job")
def test_killing_a_helper_loses_no_block():
    seen, killed_at = [], None
    for block, pid, _ in distribute(errands.visit, BLOCKS, errands.Model(b""), 0.02):
        seen.append(block)
        if killed_at is None and pid != os.getpid():
            psutil.Process(pid).kill()
            killed_at = block
        if killed_at is not None and block > killed_at + 20:
            break
    assert killed_at is not None
    assert seen == list(range(killed_at + 22))


@pytest.mark.usefixtures("long_job")
def test_a_helpers_warning_and_error_reach_the_caller(caplog):
    with pytest.raises(InputError, match="block 3 is unusable") as caught:
        list(from_helpers(errands.complain, [3] * len(BLOCKS)))
    assert caught.value.__notes__ == ["so is another"]
    assert caplog.messages[0] == "block 3 is 100% odd"


@pytest.mark.usefixtures("long_job")
def test_a_block_that_cannot_travel_is_done_here(caplog):
    caplog.set_level("DEBUG", processes.__name__)
    with closing(distribute(errands.visit, [lambda: 0] * len(BLOCKS), errands.Model(b""), 0.02)) as results:
        assert {pid for _, pid, _ in takewhile(lambda _: not caplog.messages, results)} == {os.getpid()}
        assert len(list(islice(results, 10))) == 10


@pytest.mark.usefixtures("long_job")
def test_the_threads_do_the_job_where_no_helper_can_start(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    assert {pid for _, pid, _ in distribute(errands.visit, range(10), errands.Model(b""), 0.04)} == {os.getpid()}


def test_a_script_needs_no_guard_and_a_busy_helper_ends_when_the_script_is_killed(tmp_path):
    (tmp_path / "pids").mkdir()
    (tmp_path / "script.py").write_text(
        "import os, pathlib, errands, samevoice.parallel.processes\n"
        "open('runs', 'a').write('ran')\n"
        "samevoice.parallel.processes.WORTH_S = 0\n"
        "with samevoice.workers(2):\n"
        "    work = errands.away, range(10_000), os.getpid(), errands.hang, pathlib.Path('pids')\n"
        "    list(samevoice.parallel.distribute(*work))\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(errands.__file__).parent)}
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, env=environment) as script:
        try:
            assert soon(lambda: any((tmp_path / "pids").iterdir()))
            helper = psutil.Process(int(next((tmp_path / "pids").iterdir()).name))
        finally:
            script.kill()
    assert soon(lambda: has_ended(helper))
    assert (tmp_path / "runs").read_text() == "ran"


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
@pytest.mark.parametrize(("quota", "cores"), [("250000 100000\n", 3), ("max 100000\n", 96)])
def test_a_container_uses_only_its_share_of_the_hosts_cores(monkeypatch, tmp_path, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(threads, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(threads, "_quota", threads._quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96))
    threads.chosen_workers.set(None)
    assert worker_count() == cores


def test_ctrl_c_while_progress_is_drawn_stops_the_workers_at_once():
    def interrupt(_description, done, _total):
        if done:
            raise KeyboardInterrupt

    context, workers = copy_context(), set()
    context.run(progress.listener.set, interrupt)
    results = threads.map_blocks(lambda _: workers.add(threading.current_thread()), BLOCKS, description="Working")
    with pytest.raises(KeyboardInterrupt) as _held:  # the traceback is held, as it is while a draft is removed
        context.run(list, results)
    assert {worker.is_alive() for worker in workers} == {False}
