"""Recently used results, kept in memory up to a size."""

import threading
from collections.abc import Callable, Hashable

import cachetools


class LRUCache[T]:
    """A thread-safe LRU cache. Work is done outside its lock, so it never holds up other keys."""

    def __init__(self, limit: int, size_of: Callable[[T], int] = lambda value: 1) -> None:
        self._values = cachetools.LRUCache[Hashable, T](limit, size_of)
        self._lock = threading.Lock()

    def peek(self, key: Hashable) -> T | None:
        with self._lock:
            return self._values.get(key)

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        value = self.peek(key)
        if value is None:
            value = build()
            with self._lock:
                if self._values.getsizeof(value) <= self._values.maxsize:
                    self._values[key] = value
        return value

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._values.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
