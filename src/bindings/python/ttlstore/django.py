"""A Django cache backend: `"BACKEND": "ttlstore.django.TtlstoreCache"`."""

import functools
import hashlib
import hmac
import os
import pickle
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache
from django.core.exceptions import ImproperlyConfigured
from django.utils.crypto import salted_hmac

from ._native import Error, ExpiryConstant, Store
from ._settings import convert_settings, open_bounded_store

_SIGNATURE_SIZE = 32
_MISSING = object()

# Django makes a backend for each thread and task, and they share these.
_stores: dict[str, Store] = {}
_stores_lock = threading.Lock()


@functools.lru_cache
def _make_mac(secret: str | bytes) -> hashlib.blake2s:
    key = salted_hmac("ttlstore.django", "", secret, algorithm="sha256").digest()
    return hashlib.blake2s(key=key)


def _sign(secret: str | bytes, key: str, payload: bytes | memoryview) -> bytes:
    """Covers the cache key too, so that an entry is not valid under another one."""
    signer = hashlib.sha256(f"{len(key)}:{key}".encode())
    signer.update(payload)
    mac = _make_mac(secret).copy()
    mac.update(signer.digest())
    return mac.digest()


def _encode(key: str, value: object) -> bytes:
    payload = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return _sign(settings.SECRET_KEY, key, payload) + payload


def _verify(key: str, entry: bytes | None) -> memoryview | None:
    """Returns the pickle in `entry`, if one of the site's secret keys has signed it."""
    if entry is None:
        return None
    signature, payload = entry[:_SIGNATURE_SIZE], memoryview(entry)[_SIGNATURE_SIZE:]
    is_valid = hmac.compare_digest(signature, _sign(settings.SECRET_KEY, key, payload)) or any(
        hmac.compare_digest(signature, _sign(secret, key, payload))
        for secret in settings.SECRET_KEY_FALLBACKS
    )
    return payload if is_valid else None


def _decode(key: str, entry: bytes | None, default: object) -> Any:
    payload = _verify(key, entry)
    return default if payload is None else pickle.loads(payload)


class TtlstoreCache(BaseCache):  # type: ignore[misc]
    """LOCATION is the directory, and OPTIONS are the settings of `ttlstore.Cache`."""

    def __init__(self, location: str | os.PathLike[str], params: dict[str, Any]) -> None:
        super().__init__(params)
        if not location:
            raise ImproperlyConfigured("the ttlstore cache backend needs a directory as LOCATION")
        directory = os.path.abspath(location)
        if directory not in _stores:
            options = dict(params.get("OPTIONS", {}))
            options.pop("CULL_FREQUENCY", None)
            if "MAX_ENTRIES" in options:
                options["max_keys"] = int(options.pop("MAX_ENTRIES"))
            with _stores_lock:
                if directory not in _stores:
                    _stores[directory] = open_bounded_store(directory, convert_settings(options))
        self._store = _stores[directory]

    def _get_ttl(self, timeout: Any) -> Any:
        return self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout

    def get(self, key: str, default: object = None, version: int | None = None) -> Any:
        key = self.make_and_validate_key(key, version)
        return _decode(key, self._store.get(key), default)

    def set(
        self, key: str, value: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> None:
        key = self.make_and_validate_key(key, version)
        try:
            self._store.set(key, _encode(key, value), self._get_ttl(timeout))
        except Error:
            self._store.erase(key)  # Otherwise the outdated value would be served.
            raise

    def add(
        self, key: str, value: object, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        key = self.make_and_validate_key(key, version)
        entry = _encode(key, value)
        # An entry with an invalid signature counts as absent.
        while _verify(key, current := self._store.get(key)) is None:
            if self._store.compare_and_set(key, current, entry, self._get_ttl(timeout)):
                return True
        return False

    def touch(self, key: str, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        full_key = self.make_and_validate_key(key, version)
        return self.has_key(key, version) and self._store.expire(full_key, self._get_ttl(timeout))

    def delete(self, key: str, version: int | None = None) -> bool:
        return self._store.erase(self.make_and_validate_key(key, version))

    def has_key(self, key: str, version: int | None = None) -> bool:
        key = self.make_and_validate_key(key, version)
        return _verify(key, self._store.get(key)) is not None

    def incr(self, key: str, delta: int = 1, version: int | None = None) -> Any:
        full_key = self.make_and_validate_key(key, version)
        while True:
            entry = self._store.get(full_key)
            if (value := _decode(full_key, entry, _MISSING)) is _MISSING:
                raise ValueError(f"Key {key!r} not found")
            new_entry = _encode(full_key, total := value + delta)
            if self._store.compare_and_set(full_key, entry, new_entry, ExpiryConstant.KEEP):
                return total

    def get_many(self, keys: Iterable[str], version: int | None = None) -> dict[str, Any]:
        full_keys = {key: self.make_and_validate_key(key, version) for key in keys}
        entries = self._store.get_many(full_keys.values())
        return {
            key: value
            for (key, full_key), entry in zip(full_keys.items(), entries, strict=True)
            if (value := _decode(full_key, entry, _MISSING)) is not _MISSING
        }

    def clear(self) -> None:
        self._store.clear()

    # The inherited forms of these are not atomic, or switch threads for each key.

    async def aincr(self, key: str, delta: int = 1, version: int | None = None) -> Any:
        return await sync_to_async(self.incr)(key, delta, version)

    async def aget_many(self, keys: Iterable[str], version: int | None = None) -> Any:
        return await sync_to_async(self.get_many)(keys, version)

    async def aset_many(
        self, data: Mapping[str, object], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        return await sync_to_async(self.set_many)(data, timeout, version)

    async def adelete_many(self, keys: Iterable[str], version: int | None = None) -> None:
        await sync_to_async(self.delete_many)(keys, version)
