import platform
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest
import torch

from core.attacks import parse_attack
from core.compute.scheduler import CancelledError, Scheduler
from core.data.pictures import gallery_pictures
from core.defenses import parse_defense
from core.pipeline.case import Case
from core.pipeline.scene import Scene
from core.pipeline.setup import Setup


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


def ask_and_leave(scheduler, owner, key, work):
    with pytest.raises(Interrupted):
        scheduler.result(owner, key, work, interrupt)


def test_a_rerun_joins_the_work_in_flight():
    scheduler, work = Scheduler(threads=3), Endless()
    ask_and_leave(scheduler, "ann", "attack", work)
    assert scheduler.result("ann", "attack", work, lambda *_: work.finish.set()) == "result"
    assert scheduler.result("ann", "attack", work, interrupt) == "result"
    assert work.starts == 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only GNU's OpenMP needs it.")
def test_a_thread_that_is_idle_keeps_no_team_of_threads():
    def threads():
        return {each.id for each in psutil.Process().threads()}

    def work(_):
        before = threads()
        torch.rand(10**6).exp()
        return threads() - before

    team = Scheduler(threads=1).result("ann", "sum", work, lambda *_: None)
    assert len(team) >= torch.get_num_threads() - 1
    time.sleep(0.1)  # A thread is listed for a moment after it has been joined.
    assert not team & threads()


def test_dragging_a_slider_leaves_no_backlog():
    scheduler, positions = Scheduler(threads=3), [Endless() for _ in range(6)]
    for key, work in enumerate(positions):
        ask_and_leave(scheduler, "ann", key, work)
    assert all(work.cancelled.wait(2) for work in positions[:-1])
    assert not positions[-1].cancelled.is_set()
    scheduler.release("ann")
    assert positions[-1].cancelled.wait(2)


def test_work_goes_on_while_anyone_wants_it():
    scheduler, work = Scheduler(threads=3), Endless()
    ask_and_leave(scheduler, "ann", "dictionary", work)
    ask_and_leave(scheduler, "bob", "dictionary", work)
    scheduler.release("ann")
    assert scheduler.result("bob", "dictionary", work, lambda *_: work.finish.set()) == "result"
    assert work.starts == 1


def test_background_work_gives_way():
    scheduler, work = Scheduler(), Endless()
    ask_and_leave(scheduler, "ann", "key", work)
    job = scheduler.start("job", "A job", lambda progress: "done")
    assert not wait([job.future], 0.8).done
    work.finish.set()
    assert job.future.result(5) == job.result == "done"


def test_background_jobs_take_turns_and_keep_their_errors():
    scheduler, endless = Scheduler(), Endless()
    first = scheduler.start("first", "", endless)
    second = scheduler.start("second", "", lambda progress: parse_attack("nothing"))
    assert scheduler.start("first", "", endless) is first
    assert not wait([second.future], 0.3).done
    first.cancel()
    wait([second.future], 5)
    assert (first.error, first.result, first.is_active) == ("", None, False)
    assert second.error.startswith("Unknown attack")


def test_work_done_ahead_is_joined_or_else_dropped():
    pool, started, finish, calls = Scheduler(threads=3), threading.Event(), threading.Event(), []

    def slow(progress):
        calls.append("slow")
        started.set()
        while not finish.wait(0.01):
            progress(0, "Working")
        return "ahead"

    pool.prefetch({"guess": slow})
    assert started.wait(10)
    assert pool.result("me", "guess", slow, lambda *_: finish.set()) == "ahead"
    assert calls == ["slow"]

    started.clear()
    finish.clear()
    pool.prefetch({"wrong guess": slow})
    assert started.wait(10)

    def real(progress):
        while "wrong guess" in pool._jobs:
            time.sleep(0.01)
        return "real"

    assert pool.result("me", "real", real, lambda *_: None) == "real"
    assert pool.results.peek("wrong guess") is None


def test_one_visitors_scene_does_not_hold_up_anothers(model):
    both_inside = threading.Barrier(2, timeout=10)

    def memoize(key, compute):
        both_inside.wait()
        return compute(lambda *_: None)

    setup, case = Setup(model=model), Case(parse_attack("none"), parse_defense("none"))
    scenes = [Scene(memoize, setup, case, each) for each in gallery_pictures("")[:2]]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda scene: scene.figures.matching_rate, scenes)) == [1, 1]
