"""The local pool by itself, with tasks that misbehave on purpose."""

import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import wait_until

from ngauto.workers.local import LocalPool
from ngauto.workers.pool import CANCELLED, Failure, Limits

AMPLE = Limits(60, 1e12)
MB = 10**6


@pytest.fixture
def warm(pool, job_file):
    pool.share(job_file)
    return pool


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def written_pid(marker):
    wait_until(lambda: marker.exists() and marker.read_text())
    return int(marker.read_text())


@pytest.mark.parametrize("leaves_the_group", [False, True])
def test_a_worker_that_dies_while_its_child_lives_costs_one_task(warm, call, tmp_path, leaves_the_group):
    def die(job):
        if os.fork() == 0:  # it inherits the worker's pipes, and so holds them open
            if leaves_the_group:
                os.setsid()
            (tmp_path / "child").write_text(str(os.getpid()))
            time.sleep(600)
        time.sleep(3.5 if leaves_the_group else 0.1)
        os._exit(7)

    outcome = warm.submit(call(die), AMPLE).result(timeout=50)
    assert "status 7" in outcome.cause
    child = written_pid(tmp_path / "child")
    wait_until(lambda: is_gone(child), 10)
    assert warm.submit(call(lambda job: len(job.sample)), AMPLE).result() == 100


@pytest.mark.parametrize("heeds_interrupts", [True, False])
def test_a_cancelled_task_costs_its_worker_only_if_it_will_not_stop(warm, call, tmp_path, heeds_interrupts):
    def hang(job):
        if not heeds_interrupts:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        (tmp_path / "pid").write_text(str(os.getpid()))
        time.sleep(600)

    future = warm.submit(call(hang), AMPLE)
    worker = written_pid(tmp_path / "pid")
    warm.abandon(patience=30 if heeds_interrupts else 0.2)
    assert isinstance(future.result(timeout=0), Failure)
    assert is_gone(worker) != heeds_interrupts


def test_a_task_is_not_cancelled_halfway_through_an_import(warm, call, tmp_path):
    marker = tmp_path / "pid"
    (tmp_path / "slow_to_load.py").write_text(
        f"import os, time\nprint(os.getpid(), file=open({str(marker)!r}, 'w'), flush=True)\ntime.sleep(0.5)"
    )

    def load(job):
        sys.path.append(str(tmp_path))
        __import__("slow_to_load")
        time.sleep(600)

    warm.submit(call(load), AMPLE)
    written_pid(marker)
    warm.abandon(patience=30)
    assert warm.submit(call(lambda job: "slow_to_load" in sys.modules), AMPLE).result()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("hoards", [False, True])
def test_no_worker_maps_a_released_job(warm, call, job_file, hoards):
    def use(job):
        if hoards:
            sys.kept_by_the_users_code = job.sample.y
        return os.getpid()

    worker = warm.submit(call(use), AMPLE).result()
    maps = Path(f"/proc/{worker}/maps")
    assert str(job_file) in maps.read_text()
    warm.release()
    assert is_gone(worker) if hoards else str(job_file) not in maps.read_text()


def test_fits_share_the_memory_limit_and_only_one_too_large_alone_fails(call, job_file, tmp_path):
    def holding(size, seconds):
        def hold(job):
            held, started = np.ones(size // 8), time.time()
            time.sleep(seconds)
            return held.nbytes, started, time.time()

        return call(hold)

    with closing(LocalPool(2, tmp_path)) as pool:
        pool.share(job_file)
        nap = call(lambda job: (time.sleep(0.2), psutil.Process().memory_info())[1])
        idle = max(
            it.result().rss - getattr(it.result(), "shared", 0) for it in [pool.submit(nap, AMPLE) for _ in "ab"]
        )
        limits = Limits(60, 2 * idle + 300 * MB)

        # Each needs more than half of the limit, so they succeed only if they take turns.
        first, second = (it.result() for it in [pool.submit(holding(280 * MB, 1.5), limits) for _ in "ab"])
        assert (first[0], second[0]) == (280 * MB, 280 * MB)
        assert first[2] <= second[1] or second[2] <= first[1]

        assert "run.memory" in pool.submit(holding(int(idle) + 400 * MB, 30), limits).result().cause


def test_a_task_that_waits_for_memory_can_be_cancelled(call, job_file, tmp_path):
    with closing(LocalPool(2, tmp_path)) as pool:
        pool.share(job_file)
        used = pool.submit(call(lambda job: psutil.Process().memory_info().rss), AMPLE).result()
        pool._group._bytes_by_kind["Call"] = 10 * used  # as if earlier tasks had needed most of the limit
        hang = call(lambda job: ((tmp_path / "pid").write_text(str(os.getpid())), time.sleep(600)))
        running = pool.submit(hang, Limits(60, 15 * used))
        written_pid(tmp_path / "pid")
        waiting = pool.submit(call(lambda job: "ran"), Limits(60, 15 * used))
        wait_until(waiting.running)
        pool.cancel(waiting)
        assert (waiting.result(timeout=0), running.done()) == (CANCELLED, False)
