"""Against a real scheduler and two worker processes on loopback, whose working folder is not the client's."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import distributed
import errands
import numpy as np
import pytest
from extractors.test_network import make_network

import samevoice
from samevoice import InputError
from samevoice.parallel import dask_cluster, distribute
from samevoice.parallel.threads import AHEAD

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def dask(folder, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
    environment = os.environ | {
        "PYTHONPATH": str(Path(errands.__file__).parent),
        "DASK_TEMPORARY_DIRECTORY": str(folder),
    }
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:
        process = stack.enter_context(dask(folder, "scheduler", "--port", "0", "--scheduler-file", "address.json"))
        client = stack.enter_context(
            distributed.Client(scheduler_file=folder / "address.json", timeout=120, set_as_default=False)
        )
        address, workers = json.loads((folder / "address.json").read_text())["address"], {}

        def staff(count):
            """Start or kill workers until there are `count`."""
            while len(workers) < count:
                started = stack.enter_context(dask(folder, "worker", address, "--nthreads", "1", "--no-nanny"))
                workers[started.pid] = started
            while len(workers) > count:
                workers.popitem()[1].kill()
            deadline = time.monotonic() + 120
            while len(client.nthreads()) != count:
                assert time.monotonic() < deadline
                time.sleep(0.05)

        yield SimpleNamespace(address=address, client=client, process=process, workers=workers, staff=staff)


@pytest.fixture
def staffed(scheduler):
    scheduler.staff(2)
    return scheduler


@pytest.fixture
def embed_at(cli, corpus, tmp_path):
    return lambda address: cli("embed", corpus / "s00", "-o", tmp_path / "out.npz", "--cluster", address)


def test_a_scheduler_that_does_not_answer_gets_one_line(embed_at, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_S", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert embed_at(address).refused(address, "does not answer")
        silent.listen()
        assert embed_at(address).refused(address, "does not answer")


@pytest.mark.parametrize("address", ["", "127.0.0.1", "http://127.0.0.1:x", "tcp://127.0.0.1:port"])
def test_what_is_not_an_address_gets_one_line(embed_at, address):
    assert embed_at(address).refused("not a scheduler's address")


def test_the_missing_extra_is_named(embed_at, monkeypatch):
    monkeypatch.delitem(sys.modules, dask_cluster.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert embed_at("nowhere").refused('".[cluster]"')


def test_work_on_embeddings_takes_no_cluster(cli):
    assert cli("score", "t", "--embeddings", "e", "-o", "o", "--cluster", "c").refused("--cluster", "--audio")
    assert cli("train", "--embeddings", "e", "-o", "o", "--cluster", "c").refused("--cluster", "CORPUS")


def test_a_cluster_with_no_workers_gets_one_line(scheduler, embed_at, monkeypatch):
    scheduler.staff(0)
    monkeypatch.setattr(dask_cluster, "FIRST_WORKER_S", 0.2)
    assert embed_at(scheduler.address).refused("no workers", "dask worker")


def test_another_version_gets_one_line(staffed, embed_at, tmp_path, monkeypatch):
    with samevoice.cluster(staffed.client):
        monkeypatch.setattr(samevoice.parallel.distribution._chosen.get(), "_version", "99")  # as for a late joiner
        with pytest.raises(InputError, match=r"the worker .* not 99"):
            list(distribute(errands.complain, [0]))
    (tmp_path / "samevoice-99.dist-info").mkdir()
    (tmp_path / "samevoice-99.dist-info" / "METADATA").write_text("Name: samevoice\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert embed_at(staffed.address).refused("the worker", "this machine has 99")


def test_scores_and_failures_equal_the_local_runs(staffed, cli, corpus, small_system, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus / "s00", "audio")
    Path("trials").write_text("a/0.wav a/1.wav\na/0.wav b/0.wav\nb/1.wav absent.wav\n")
    command = "score", "trials", "--audio", "audio", "--system", small_system, "--keep-going"
    assert cli(*command, "-o", "here").status == cli(*command, "-o", "there", "--cluster", staffed.address).status == 0
    for suffix in ("", ".failed"):
        assert Path(f"there{suffix}").read_text() == Path(f"here{suffix}").read_text()


def test_a_network_in_a_relative_path_embeds_as_it_does_here(staffed, cli, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAMEVOICE_WEIGHTS", make_network("net.onnx"))
    command = "embed", corpus / "s01", "--extractor", "resnet34"
    assert cli(*command, "-o", "here.ark").status == 0
    assert cli(*command, "-o", "there.ark", "--cluster", staffed.address).status == 0
    assert Path("there.ark").read_bytes() == Path("here.ark").read_bytes()


def test_training_gives_the_local_runs_system(staffed, cli, small_system, tmp_path):
    folder, output = small_system.parent, tmp_path / small_system.name
    command = "train", folder / "train", "--dev", folder / "dev", "--recipe", folder / "small.toml", "-o", output
    with distributed.get_task_stream(staffed.client) as stream:
        assert cli(*command, "--cluster", staffed.address).status == 0
    assert len({task["worker"] for task in stream.data}) == 2
    assert output.read_bytes() == small_system.read_bytes()


def test_warnings_and_errors_reach_the_caller_in_order(staffed, caplog):
    with samevoice.cluster(staffed.client), pytest.raises(InputError, match="block 3 is unusable") as caught:
        list(distribute(errands.complain, range(6)))
    assert caught.value.__notes__ == ["so is another"]
    assert caplog.messages == [f"block {block} is 100% odd" for block in range(4)]
    assert staffed.client.status == "running"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_that_the_workers_cannot_see_stops_even_a_run_that_keeps_going(staffed, cli, corpus, tmp_path):
    with (corpus / "s00" / "a" / "0.wav").open("rb") as file, ExitStack() as stack:
        import fcntl

        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD, 500)
        stack.callback(os.close, descriptor)
        (tmp_path / "private.wav").symlink_to(f"/proc/self/fd/{descriptor}")  # leads nowhere in another process
        files = corpus / "s00" / "a" / "1.wav", tmp_path / "private.wav"
        outcome = cli("embed", *files, "-o", tmp_path / "out.npz", "--keep-going", "--cluster", staffed.address)
    assert outcome.refused("private.wav", "cannot see", "file system")


def test_only_a_few_blocks_run_ahead_of_their_consumer(staffed, tmp_path):
    with samevoice.cluster(staffed.client):
        results = distribute(errands.mark, range(1000), tmp_path)
        next(results)
        time.sleep(0.5)
        assert 1 < len(list(tmp_path.iterdir())) <= AHEAD * 2
        results.close()


def test_a_model_is_sent_once_and_outlives_every_worker_that_held_it(staffed, monkeypatch):
    monkeypatch.setattr(dask_cluster, "RECOUNT_S", 0.05)
    model, visits = errands.Model(np.random.default_rng(0).bytes(12 << 20)), []
    with samevoice.cluster(staffed.address):
        for visit in distribute(errands.visit, range(60), model, 0.04):
            visits.append(visit)
            if len(visits) in (20, 35):
                staffed.workers.pop(visit[1] if len(visits) == 20 else next(iter(staffed.workers))).kill()
            if len(visits) == 35:
                staffed.staff(1)
    blocks, pids, copies = zip(*visits, strict=True)
    assert list(blocks) == list(range(60))
    assert len(set(pids)) == len(set(copies)) == 3


def test_a_scheduler_that_dies_in_the_middle_gets_one_line(scheduler, caplog, monkeypatch):
    """This comes last, since it ends the cluster."""
    scheduler.staff(1)
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])

    def work():
        for _ in distribute(errands.visit, range(100), errands.Model(b""), 0.05):
            scheduler.client.close()
            scheduler.process.kill()

    with pytest.raises(InputError, match="stopped answering"), samevoice.cluster(scheduler.address):
        work()
    assert not [record for record in caplog.records if record.name == "distributed.client"]
