"""The decorator of `Cache.memoize`."""

import asyncio
import contextlib
import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Collection, Coroutine, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, cast

from ._native import Error

type _Key = tuple[object, ...]
type _Compute = Callable[[_Key, Callable[[], object]], object]

_MISSING = object()
_running_keys: ContextVar[frozenset[bytes]] = ContextVar("running_keys", default=frozenset())


def get_full_name(definition: Any) -> str:
    return f"{definition.__module__}.{definition.__qualname__}"


def make_decorator[F: Callable[..., Any]](
    get: Callable[[_Key, object], object],
    compute: _Compute,
    encode: Callable[[_Key], bytes],
    name: str | None,
    typed: bool,
    ignore: Collection[int | str],
) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        prefix = get_full_name(function) if name is None else name

        def make_key(args: tuple[object, ...], kwargs: dict[str, object]) -> _Key:
            if ignore:
                args = tuple(arg for index, arg in enumerate(args) if index not in ignore)
                kwargs = {keyword: arg for keyword, arg in kwargs.items() if keyword not in ignore}
            keywords = tuple(sorted(kwargs.items())) if kwargs else ()
            if not typed:
                return prefix, args, keywords
            values = (*args, *(value for _, value in keywords))
            return prefix, args, keywords, tuple(get_full_name(type(arg)) for arg in values)

        def look_up(key: _Key) -> tuple[_Key, object]:
            try:
                return key, get(key, _MISSING)
            except Error as error:
                if error.code != "too_large":
                    raise
            key = prefix, hashlib.sha256(encode(key)).digest()
            return key, get(key, _MISSING)

        def call(*args: object, **kwargs: object) -> object:
            key, value = look_up(make_key(args, kwargs))
            if value is not _MISSING:
                return value
            start = functools.partial(function, *args, **kwargs)
            with _mark_running(encode(key)) as is_reentrant:
                return start() if is_reentrant else compute(key, start)

        async def call_async(*args: object, **kwargs: object) -> object:
            key, value = look_up(make_key(args, kwargs))
            if value is not _MISSING:
                return value
            start = functools.partial(function, *args, **kwargs)
            with _mark_running(encode(key)) as is_reentrant:
                return await (start() if is_reentrant else _compute_in_thread(compute, key, start))

        wrapper: Any = call_async if inspect.iscoroutinefunction(function) else call
        functools.update_wrapper(wrapper, function)
        wrapper.__cache_key__ = lambda *args, **kwargs: make_key(args, kwargs)
        return cast(F, wrapper)

    return decorate


@contextlib.contextmanager
def _mark_running(key: bytes) -> Iterator[bool]:
    """Yields whether the function is calling itself for `key`, and so must not wait for it."""
    keys = _running_keys.get()
    token = _running_keys.set(keys | {key})
    try:
        yield key in keys
    finally:
        _running_keys.reset(token)


class _LoaderCancelled(Exception):
    """The caller that ran the coroutine was cancelled, so a waiting caller takes over."""


async def _compute_in_thread(
    compute: _Compute, key: _Key, start: Callable[[], Coroutine[Any, Any, object]]
) -> object:
    """Waits for the store in a thread, and runs the coroutine, if at all, in the calling task.

    The thread is not from a pool, which nested calls could exhaust.
    """
    loader_request: Future[object] = Future()
    loaded: Future[object] = Future()
    result: Future[object] = Future()

    def load() -> object:
        loader_request.set_result(True)
        return loaded.result()

    def run_compute() -> None:
        while not result.done():
            try:
                result.set_result(compute(key, load))
            except BaseException as error:
                if loader_request.done() or not isinstance(error, _LoaderCancelled):
                    result.set_exception(error)
        if not loader_request.done():
            loader_request.set_result(False)

    for future in loader_request, result:
        future.set_running_or_notify_cancel()  # So a cancelled task does not cancel them.
    threading.Thread(target=run_compute, daemon=True).start()
    try:
        if await asyncio.wrap_future(loader_request):
            loaded.set_result(await start())
    except Exception as error:
        loaded.set_exception(error)
    finally:
        if not loaded.done():
            loaded.set_exception(_LoaderCancelled())
    return await asyncio.wrap_future(result)
