"""`Cache`, which has the interface of diskcache's class of that name."""

import contextlib
import functools
import io
import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any, BinaryIO, Concatenate, Self, cast

from ._memoize import make_decorator
from ._native import (
    DATA_TYPE,
    Error,
    ExpiryConstant,
    ItemInfo,
    Store,
    Timeout,
    decode_key,
    decode_value,
    encode_data,
    encode_key,
    get_object,
    set_object,
)
from ._settings import convert_settings, open_bounded_store
from ._value_file import open_value_file

_MISSING: Any = object()
_STREAM_TYPE = b"py.file"
_MIN_FILE_SIZE = 32 * 1024


class Cache:
    """A mapping on disk, which threads and processes can share.

    A new one holds up to 1 GiB. `settings` are diskcache's, or the keyword arguments of `Store`.
    With `pickle`, it stores any picklable object, and whoever can write the directory can run code
    in this process. A call that waits `timeout` seconds for a lock raises `Timeout`, unless it has
    `retry=True`.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        timeout: float = 60,
        *,
        pickle: bool = False,
        **settings: Any,
    ) -> None:
        self._options = convert_settings(settings)
        if directory is None:
            directory = tempfile.mkdtemp(prefix="ttlstore-")
        self.directory = os.path.abspath(os.path.expandvars(os.path.expanduser(directory)))
        self.timeout = timeout
        self._pickle = bool(pickle)
        self._reopen_lock = threading.Lock()
        self._store = open_bounded_store(self.directory, self._options)
        self._store_reference = weakref.ref(self._store)

    @functools.cached_property
    def _store(self) -> Store:
        """Reopens the store after `close`, unless a call in progress still has it open."""
        with self._reopen_lock:
            store = self._store_reference() or open_bounded_store(self.directory, self._options)
            self._store_reference = weakref.ref(store)
            return store

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), pickle=self._pickle, **self._options), (
            self.directory,
            self.timeout,
        )

    def _call[**P, T](
        self,
        retry: bool,
        function: Callable[Concatenate[Store, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Calls `function` with the store. Retries a `Timeout` if `retry`, or until `timeout`."""
        end_time = time.monotonic() + self.timeout
        while True:
            try:
                return function(self._store, *args, **kwargs)
            except Timeout:
                if not retry and time.monotonic() >= end_time:
                    raise

    def _call_with_key[T](
        self, retry: bool, method: Callable[..., T], key: object, *args: object
    ) -> T:
        return self._call(retry, method, encode_key(key, self._pickle), *args)

    def _run_atomically[T](self, retry: bool, body: Callable[[], T]) -> T:
        return self._call(retry, lambda store: store.run_batch(body))

    @property
    def store(self) -> Store:
        return self._store

    @property
    def size_limit(self) -> int | None:
        return cast(int | None, self._call(True, Store.stats)["max_disk"])

    def set(
        self,
        key: object,
        value: Any,
        expire: float | None = None,
        read: bool = False,
        tag: object = None,
        retry: bool = False,
    ) -> bool:
        """Stores `value` for `expire` seconds. With `read`, it is a binary file to stream."""
        if read:
            return self._write_stream(key, value, expire, tag, False, retry)
        try:
            return set_object(self._store, key, value, expire, tag, False, self._pickle)
        except Timeout:
            return self._call(retry, set_object, key, value, expire, tag, False, self._pickle)

    def add(
        self,
        key: object,
        value: Any,
        expire: float | None = None,
        read: bool = False,
        tag: object = None,
        retry: bool = False,
    ) -> bool:
        """Like `set`, but returns False and changes nothing if the key is present."""
        if read:
            return self._write_stream(key, value, expire, tag, True, retry)
        return self._call(retry, set_object, key, value, expire, tag, True, self._pickle)

    def _encode_tags(self, tag: object) -> list[bytes]:
        return [] if tag is None else [encode_key(tag, self._pickle)]

    def _write_stream(
        self,
        key: object,
        file: BinaryIO,
        expire: float | None,
        tag: object,
        only_if_absent: bool,
        retry: bool,
    ) -> bool:
        options: dict[str, Any] = {
            "when": "absent" if only_if_absent else "always",
            "metadata": _STREAM_TYPE,
            "tags": self._encode_tags(tag),
        }
        if self._store.is_in_batch:
            return self._store.set(encode_key(key, self._pickle), file.read(), expire, **options)
        with self._call_with_key(retry, Store.open_writer, key, expire) as writer:
            shutil.copyfileobj(file, writer, 1024 * 1024)
            return writer.commit(**options)

    def get(
        self,
        key: object,
        default: Any = None,
        read: bool = False,
        expire_time: bool = False,
        tag: bool = False,
        retry: bool = False,
    ) -> Any:
        """Returns the value or `default`. With `expire_time` or `tag`, a tuple that has those too.

        With `read`, a streamed value or bytes of 32 KiB or more is returned as a binary file.
        """
        if read or expire_time or tag:
            value, info = self._call_with_key(retry, self._read_entry, key, default, read)
            return self._make_result(value, info, expire_time, tag)
        try:
            return get_object(self._store, key, default, self._pickle)
        except Timeout:
            return self._call(retry, get_object, key, default, self._pickle)

    def _read_entry(
        self, store: Store, key: bytes, default: object, read: bool
    ) -> tuple[object, ItemInfo | None]:
        reader = None if store.is_in_batch else store.open_reader(key)
        info = store.get_info(key) if store.is_in_batch else reader.info if reader else None
        if info is None:
            return default, None
        is_large = not info.metadata and info.value_size >= _MIN_FILE_SIZE
        is_file = read and (is_large or info.metadata == _STREAM_TYPE)
        if is_file and reader:
            return open_value_file(reader), info
        data = reader.read() if reader else store.get(key) or b""
        value = io.BytesIO(data) if is_file else decode_value(data, info.metadata, self._pickle)
        return value, info

    def _make_result(
        self, value: object, info: ItemInfo | None, expire_time: bool, tag: bool
    ) -> Any:
        result = [value]
        if expire_time:
            result.append(info.deadline if info else None)
        if tag:
            result.append(decode_key(info.tags[0], self._pickle) if info and info.tags else None)
        return tuple(result) if expire_time or tag else value

    def read(self, key: object, retry: bool = False) -> Any:
        """Like `get` with `read=True`, but raises KeyError for an absent key."""
        return _require_found(key, self.get(key, _MISSING, read=True, retry=retry))

    def pop(
        self,
        key: object,
        default: Any = None,
        expire_time: bool = False,
        tag: bool = False,
        retry: bool = False,
    ) -> Any:
        """Like `get`, and deletes the key atomically."""

        def get_and_delete() -> Any:
            result = self.get(key, default, expire_time=expire_time, tag=tag)
            self.delete(key)
            return result

        return self._run_atomically(retry, get_and_delete)

    def touch(self, key: object, expire: float | None = None, retry: bool = False) -> bool:
        """Replaces the key's deadline, and returns whether it was present."""
        return self._call_with_key(retry, Store.expire, key, expire)

    def delete(self, key: object, retry: bool = False) -> bool:
        return self._call_with_key(retry, Store.erase, key)

    def incr(
        self, key: object, delta: float = 1, default: float | None = 0, retry: bool = False
    ) -> Any:
        """Adds `delta` atomically. An absent key starts at `default`, or if None is a KeyError."""

        def add_delta() -> Any:
            value, _, tag = self.get(key, _MISSING, expire_time=True, tag=True)
            if value is _MISSING and default is not None:
                value = default
            total = _require_found(key, value) + delta
            set_object(self._store, key, total, ExpiryConstant.KEEP, tag, False, self._pickle)
            return total

        return self._run_atomically(retry, add_delta)

    def decr(
        self, key: object, delta: float = 1, default: float | None = 0, retry: bool = False
    ) -> Any:
        return self.incr(key, -delta, default, retry)

    def __getitem__(self, key: object) -> Any:
        return _require_found(key, self.get(key, _MISSING, retry=True))

    def __setitem__(self, key: object, value: object) -> None:
        self.set(key, value, retry=True)

    def __delitem__(self, key: object) -> None:
        if not self.delete(key, retry=True):
            raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return self._call_with_key(True, Store.__contains__, key)

    def __len__(self) -> int:
        return self._call(True, Store.size)

    def __iter__(self) -> Iterator[Any]:
        """Yields the keys in an unspecified order, except those that it cannot decode."""
        cursor = 0
        while True:
            cursor, keys = self._call(True, Store.scan, cursor)
            for key in keys:
                try:
                    decoded = decode_key(key, self._pickle)
                except (TypeError, ValueError):
                    continue
                yield decoded
            if cursor == 0:
                return

    iterkeys = __iter__

    def evict(self, tag: object, retry: bool = False) -> int:
        """Deletes the keys that have `tag`, and returns their count."""
        return 0 if tag is None else self._call_with_key(retry, Store.erase_by_tag, tag)

    def expire(self, now: float | None = None, retry: bool = False) -> int:
        """Deletes the keys that are expired at Unix time `now`, and returns their count."""
        count = self._call(retry, Store.remove_expired)
        if now is not None and now > time.time():
            for key in self:
                count += self._run_atomically(retry, functools.partial(self._expire_key, key, now))
        return count

    def _expire_key(self, key: object, now: float) -> bool:
        info = self._store.get_info(encode_key(key, self._pickle))
        return info is not None and (info.deadline or now) < now and self.delete(key)

    def cull(self, retry: bool = False) -> int:
        """The same as `expire`, since the cache never exceeds its size limit."""
        return self.expire(retry=retry)

    def clear(self, retry: bool = False) -> int:
        count = len(self)
        self._call(retry, Store.clear)
        return count

    def volume(self) -> int:
        """Returns the bytes that the directory occupies."""
        return int(self._call(True, Store.stats)["used_disk"])

    def stats(self, enable: bool = True) -> tuple[int, int]:
        """Returns the hits and misses of all processes, which are always counted."""
        stats = self._call(True, Store.stats)
        return stats["keyspace_hits"], stats["keyspace_misses"]

    @contextlib.contextmanager
    def transact(self, retry: bool = False) -> Iterator[None]:
        """Makes this thread's calls atomic, and blocks all other callers meanwhile."""
        with contextlib.ExitStack() as stack:
            self._call(retry, lambda store: stack.enter_context(store.batch()))
            yield

    def memoize[F: Callable[..., Any]](
        self,
        name: str | None = None,
        typed: bool = False,
        expire: float | None = None,
        tag: object = None,
        ignore: Collection[int | str] = (),
    ) -> Callable[[F], F]:
        """Returns a decorator that caches the results of a function or a coroutine function.

        For each set of arguments, only one caller in all processes runs the function at a time.
        """
        if callable(name):
            raise TypeError("name cannot be callable; write @cache.memoize() with parentheses")
        compute = functools.partial(self._compute, expire, tag)
        encode = functools.partial(encode_key, pickle=self._pickle)
        return make_decorator(self.get, compute, encode, name, typed, ignore)

    def _compute(
        self, expire: float | None, tag: object, key: object, function: Callable[[], object]
    ) -> object:
        if expire is not None and expire <= 0:
            return function()
        if self._store.is_in_batch:
            self.set(key, value := function(), expire, tag=tag)
            return value
        results: list[object] = []
        tags = self._encode_tags(tag)

        def load() -> bytes:
            results.append(function())
            return encode_data(results[0], self._pickle)

        # A value that another caller stored may have any type, which only `get` can decode.
        while True:
            try:
                self._store.get_or_compute(
                    encode_key(key, self._pickle), load, expire, metadata=DATA_TYPE, tags=tags
                )
            except Error as error:
                if error.code != "too_large" or not results:
                    raise
            value = results[0] if results else self.get(key, _MISSING, retry=True)
            if value is not _MISSING:
                return value

    def close(self) -> None:
        """Syncs, and releases the store once no call uses it. A later call opens it again."""
        if (store := vars(self).get("_store")) is not None:
            store.sync()
            vars(self).pop("_store", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _require_found(key: object, value: Any) -> Any:
    if value is _MISSING:
        raise KeyError(key)
    return value
