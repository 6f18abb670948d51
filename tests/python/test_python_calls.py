"""Threads, Ctrl-C, cancelling, progress and fork."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import gpuann
import numpy as np
import pytest
from python_support import BASE, DEVICE, QUERIES, SMALL, nearest

MANY = np.random.default_rng(0).integers(-99, 99, size=(400_000, 64), dtype=np.int8)


def for_minutes(**options: Any) -> None:
    gpuann.knn(MANY, MANY, 1, device=gpuann.Context("cpu", threads=1), **options)


@contextmanager
def once_busy(action: Any) -> Iterator[None]:
    """Another thread acts once this one has worked for a while, as it can only without the GIL."""
    clock = time.pthread_getcpuclockid(threading.get_ident())
    start = time.clock_gettime(clock)

    def wait_and_act() -> None:
        while time.clock_gettime(clock) < start + 0.1:
            time.sleep(0.01)
        action()

    threading.Thread(target=wait_and_act, daemon=True).start()
    yield
    assert time.clock_gettime(clock) < start + 3


@contextmanager
def handling_interrupts(handler: Any) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("progress", [None, lambda *_: None])
def test_ctrl_c_cancels(progress: Any) -> None:
    with handling_interrupts(signal.default_int_handler):
        with (
            once_busy(lambda: os.kill(os.getpid(), signal.SIGINT)),
            pytest.raises(KeyboardInterrupt),
        ):
            for_minutes(progress=progress)
        assert gpuann.knn(SMALL, SMALL[3], 1).ids.item() == 3
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("ignored", [False, True])
def test_a_call_goes_on_if_the_handler_raises_nothing(ignored: bool) -> None:
    handled: list[int] = []
    to_send = [signal.SIGINT]
    index = gpuann.Index(16, device=DEVICE)
    with handling_interrupts(signal.SIG_IGN if ignored else lambda n, _: handled.append(n)):
        index.add(BASE, progress=lambda *_: to_send and signal.raise_signal(to_send.pop()))
    assert (len(index), len(handled)) == (len(BASE), not ignored)


def test_another_thread_cancels() -> None:
    token = gpuann.CancelToken()
    with once_busy(token.cancel), pytest.raises(gpuann.CancelledError):
        for_minutes(cancel=token)
    assert token.cancelled


def test_progress(capsys: pytest.CaptureFixture[str]) -> None:
    reports: list[tuple[str, int, int]] = []
    gpuann.build(BASE, device=DEVICE, progress=lambda *report: reports.append(report))
    assert reports[-1] == ("adding", len(BASE), len(BASE))
    assert not capsys.readouterr().err
    index = gpuann.build(BASE, device=DEVICE, progress=True)
    assert "#] 100% adding" in capsys.readouterr().err

    with pytest.raises(ZeroDivisionError):
        index.add(QUERIES, progress=lambda *_: 1 / 0)
    with pytest.raises(RuntimeError, match="may not call gpuann"):
        index.add(QUERIES, progress=lambda *_: len(index))
    assert len(index) == len(BASE)


def test_threads_search_an_index_that_is_closed_under_them() -> None:
    index = gpuann.build(BASE, kind="flat", device=DEVICE)
    truth = nearest(BASE, QUERIES, 3)

    def work(turn: int) -> bool:
        if turn == 150:
            index.close()
        try:
            return bool(np.array_equal(index.search(QUERIES, 3).ids, truth))
        except gpuann.InvalidArgumentError as error:
            return "closed" in str(error)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_contexts_of_its_own() -> None:
    inherited = gpuann.build(SMALL, device="cpu")
    if (child := os.fork()) == 0:
        try:
            with pytest.raises(gpuann.UnavailableError, match="fork"):
                inherited.search(SMALL)
            os._exit(gpuann.build(SMALL, device="cpu").search(SMALL[7], 1).ids.item())
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
