import platform
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch

from core.attacks import parse_attack
from core.compute.scheduler import CancelledError, Workers
from core.data.pictures import gallery_pictures
from core.defenses import parse_defense
from core.pipeline.scene import Scene


class Interrupted(BaseException):
    pass


def interrupt(*_):
    raise Interrupted


class Endless:
    """Work that goes on until it is told to finish, or is cancelled."""

    def __init__(self):
        self.starts, self.finish, self.cancelled = 0, threading.Event(), threading.Event()

    def __call__(self, progress):
        self.starts += 1
        try:
            while not self.finish.wait(0.01):
                progress(0.5, "busy")
        except CancelledError:
            self.cancelled.set()
            raise
        return "result"


def ask_and_leave(workers, owner, key, work):
    with pytest.raises(Interrupted):
        workers.result(owner, key, work, interrupt)


def test_a_rerun_joins_the_work_in_flight():
    workers, work = Workers(threads=3), Endless()
    ask_and_leave(workers, "ann", "attack", work)
    assert workers.result("ann", "attack", work, lambda *_: work.finish.set()) == "result"
    assert workers.result("ann", "attack", work, interrupt) == "result"
    assert work.starts == 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only GNU's OpenMP needs it.")
def test_a_thread_that_is_idle_keeps_no_team_of_threads():
    def threads():
        return {each.id for each in psutil.Process().threads()}

    def work(_):
        before = threads()
        torch.rand(10**6).exp()
        return threads() - before

    team = Workers(threads=1).result("ann", "sum", work, lambda *_: None)
    assert len(team) >= torch.get_num_threads() - 1
    time.sleep(0.1)  # A thread is listed for a moment after it has been joined.
    assert not team & threads()


def test_dragging_a_slider_leaves_no_backlog():
    workers, positions = Workers(threads=3), [Endless() for _ in range(6)]
    for key, work in enumerate(positions):
        ask_and_leave(workers, "ann", key, work)
    assert all(work.cancelled.wait(2) for work in positions[:-1])
    assert not positions[-1].cancelled.is_set()
    workers.release("ann")
    assert positions[-1].cancelled.wait(2)


def test_work_goes_on_while_anyone_wants_it():
    workers, work = Workers(threads=3), Endless()
    ask_and_leave(workers, "ann", "dictionary", work)
    ask_and_leave(workers, "bob", "dictionary", work)
    workers.release("ann")
    assert workers.result("bob", "dictionary", work, lambda *_: work.finish.set()) == "result"
    assert work.starts == 1


def test_background_work_gives_way():
    workers, work = Workers(threads=3), Endless()
    ask_and_leave(workers, "ann", "key", work)
    background = threading.Thread(target=workers.give_way)
    background.start()
    background.join(0.8)
    assert background.is_alive()
    work.finish.set()
    background.join(5)
    assert not background.is_alive()


def test_work_done_ahead_is_joined_or_else_dropped():
    pool, started, finish, calls = Workers(threads=3), threading.Event(), threading.Event(), []

    def slow(progress):
        calls.append("slow")
        started.set()
        while not finish.wait(0.01):
            progress(0, "Working")
        return "ahead"

    pool.when_idle(lambda memoize: memoize("guess", slow))
    assert started.wait(10)
    assert pool.result("me", "guess", slow, lambda *_: finish.set()) == "ahead"
    assert calls == ["slow"]

    started.clear()
    finish.clear()
    pool.when_idle(lambda memoize: memoize("wrong guess", slow))
    assert started.wait(10)

    def real(progress):
        while "wrong guess" in pool._tasks:
            time.sleep(0.01)
        return "real"

    assert pool.result("me", "real", real, lambda *_: None) == "real"
    assert pool.results.peek("wrong guess") is None


def test_one_visitors_scene_does_not_hold_up_anothers(model):
    both_inside = threading.Barrier(2, timeout=10)

    def memoize(key, compute):
        both_inside.wait()
        return compute(lambda *_: None)

    methods = parse_attack("none"), parse_defense("none")
    scenes = [Scene(memoize, model, each, *methods) for each in gallery_pictures("")[:2]]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda scene: scene.trial.matching_rate, scenes)) == [1, 1]
