"""A lock and a rate limiter that work across processes, with diskcache's interface."""

import functools
import time
from collections.abc import Callable

from ._cache import Cache
from ._memoize import get_full_name


class Lock:
    """Holds `key` in the cache. With `expire`, a dead holder keeps it only that many seconds."""

    def __init__(
        self, cache: Cache, key: object, expire: float | None = None, tag: object = None
    ) -> None:
        self._cache = cache
        self._key = key
        self._expire = expire
        self._tag = tag

    def acquire(self) -> None:
        while not self._cache.add(self._key, None, self._expire, tag=self._tag, retry=True):
            time.sleep(0.001)

    def release(self) -> None:
        self._cache.delete(self._key, retry=True)

    def locked(self) -> bool:
        return self._key in self._cache

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *exception: object) -> None:
        self.release()


def throttle[**P, T](
    cache: Cache,
    count: float,
    seconds: float,
    name: str | None = None,
    expire: float | None = None,
    tag: object = None,
    time_func: Callable[[], float] = time.time,
    sleep_func: Callable[[float], object] = time.sleep,
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Returns a decorator that delays calls beyond `count` in each `seconds`, by a token bucket."""
    rate = count / seconds
    capacity = max(count, 1)

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        key = get_full_name(function) if name is None else name

        def take_token() -> float:
            """Returns 0 on success, or else the seconds until a token is available."""
            with cache.transact(retry=True):
                now = time_func()
                last_time, tokens = cache.get(key, (now, capacity))
                tokens = min(tokens + max(now - last_time, 0) * rate, capacity)
                has_token = tokens >= 1 - 1e-6
                cache.set(key, (now, tokens - has_token), expire, tag=tag)
                return 0.0 if has_token else float(1 - tokens) / rate

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            while delay := take_token():
                sleep_func(delay)
            return function(*args, **kwargs)

        return call

    return decorate
