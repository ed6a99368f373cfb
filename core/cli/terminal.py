"""Progress in a terminal."""

import contextlib
import threading
from collections.abc import Iterator

from tqdm import tqdm

from ..compute.progress import Progress
from ..errors import printable


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, which appears once the work has taken a second."""
    tqdm.set_lock(threading.RLock())  # Its own lock starts a helper process.
    layout = "{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining} {desc}"
    with tqdm(total=1, delay=1, leave=False, bar_format=layout, miniters=0, smoothing=0) as bar:
        if not bar.fp.isatty():
            bar.mininterval = 10

        def report(done: float, message: str) -> None:
            bar.set_description_str(printable(message), refresh=False)
            bar.update(min(done, 1) - bar.n)

        yield report
