"""The evaluation's work units on a Dask cluster, whose workers need not share our files."""

import contextlib
import importlib
import importlib.util
import shlex
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

lazy import distributed

from .. import __version__
from ..compute.progress import Progress
from ..errors import InputError, one_line
from ..pipeline.batch import Batch
from ..pipeline.case import Case, CaseSpec
from ..pipeline.setup import Setup
from .rows import Row
from .serialization import pack_batch, pack_setup

_CONNECT_SECONDS = 3
_PACKAGE = __name__.removesuffix(".evaluation.cluster")


@contextlib.contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """A client for an address or a cluster object. A client that was given is left open."""
    if importlib.util.find_spec("distributed") is None:
        install = shlex.join([sys.executable, "-m", "pip", "install", "distributed"])
        raise InputError(f"A cluster needs Dask. Install it with: {install}")
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    try:
        client = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {cluster}. Give its address, as in tcp://host:8786."
        ) from error
    try:
        yield client
    finally:
        client.close()


class Remote:
    """One evaluation's set-up on every worker, present or future, and its units of work."""

    def __init__(
        self, client: Any, setup: Setup, cases: Sequence[Case], progress: Progress
    ) -> None:
        self._client, self._progress = client, progress
        self._name = f"defenselab-{uuid.uuid4().hex}"
        self.batch_size: int = self._wait(self._submit("batch_size", setup.shape))
        client.register_plugin(_holder(pack_setup(setup, cases, progress)), self._name)

    def close(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.unregister_worker_plugin(self._name)

    def measure(
        self, units: Iterable[tuple[Batch, Sequence[CaseSpec]]]
    ) -> Iterator[tuple[int, list[list[Row]]]]:
        """Each unit's size and rows, in order. Only a few for each worker are in flight."""
        in_flight = deque[tuple[int, Any]]()

        def finished() -> tuple[int, list[list[Row]]]:
            size, future = in_flight.popleft()
            return size, self._wait(future) if future else []

        for batch, specs in units:
            plain = [tuple(spec) for spec in specs]
            future = self._submit("run_unit", pack_batch(batch), plain) if specs else None
            in_flight.append((len(batch), future))
            if len(in_flight) > 3 * max(1, self._threads()):
                yield finished()
        while in_flight:
            yield finished()

    def _threads(self) -> int:
        with contextlib.suppress(OSError):
            return sum(self._client.nthreads().values())
        return 0

    def _submit(self, task: str, *arguments: object) -> Any:
        try:
            return self._client.submit(_entry(), self._name, task, *arguments, pure=False)
        except Exception as error:
            raise self._lost(error) from error

    def _wait(self, future: Any) -> Any:
        while True:
            try:
                problem, result = future.result(timeout=0.25)
                break
            except TimeoutError as error:
                if self._client.status != "running":
                    raise self._lost(error) from error
                self._progress(
                    0, "Waiting for the cluster" if self._threads() else "Waiting for a worker"
                )
            except Exception as error:
                raise self._lost(error) from error
        if problem:
            raise InputError(problem)
        return result

    @staticmethod
    def _lost(error: Exception) -> InputError:
        return InputError(f"The cluster could not finish ({one_line(error)}).")


# Both are made inside functions so that they travel as code, not as names in this package: the
# scheduler need not have it, and a worker may know it as `core` or as `defenselab.core`.


def _holder(setup: bytes) -> Any:
    class Holder(distributed.WorkerPlugin):
        def setup(self, worker: Any) -> None:
            self.lock = threading.Lock()

    holder: Any = Holder()
    holder.packed = setup
    return holder


def _entry() -> Callable[..., tuple[str, Any]]:
    package, version = _PACKAGE, __version__

    def defenselab(name: str, task: str, *arguments: object) -> tuple[str, Any]:
        from distributed import get_worker

        with contextlib.suppress(ImportError):
            sys.path += [
                p for p in importlib.import_module("defenselab").__path__ if p not in sys.path
            ]
        try:
            core = importlib.import_module(package)
            serialization = importlib.import_module(f"{package}.evaluation.serialization")
        except ImportError as error:
            return f"A worker cannot import DefenseLab ({error}). Install it there.", None
        if core.__version__ != version:
            return f"A worker has DefenseLab {core.__version__}, not {version}.", None
        try:
            holder = get_worker().plugins.get(name)
            return "", getattr(serialization, task)(holder, *arguments)
        except core.InputError as error:
            return str(error), None

    return defenselab
