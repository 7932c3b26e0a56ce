"""Opens a store from diskcache's settings, with a bound on its size by default."""

from typing import Any

from ._native import UNLIMITED, Error, Store

_DEFAULT_LIMITS = {"max_disk": 2**30, "eviction": "allkeys-adaptive"}
_POLICIES = {
    "least-recently-stored": "allkeys-adaptive",
    "least-recently-used": "allkeys-lru",
    "least-frequently-used": "allkeys-lfu",
    "none": "noeviction",
}
# These tune SQLite and diskcache's files, and change no result.
_IGNORED_SETTINGS = ("statistics", "tag_index", "cull_limit", "sqlite_", "disk_")


def convert_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the keyword arguments of `Store` for those of diskcache's `Cache`."""
    options = {
        name: value for name, value in settings.items() if not name.startswith(_IGNORED_SETTINGS)
    }
    if "size_limit" in options:
        options["max_disk"] = int(options.pop("size_limit"))
    if (policy := options.pop("eviction_policy", None)) is not None:
        if policy not in _POLICIES:
            raise ValueError(f"eviction_policy must be one of: {', '.join(_POLICIES)}")
        options["eviction"] = _POLICIES[policy]
        if policy == "none":
            options["max_disk"] = UNLIMITED
    return options


def open_bounded_store(directory: str, options: dict[str, Any]) -> Store:
    """Applies the default limits only to a new store, so that they evict nothing that exists."""
    existing_only: dict[str, Any] = options | {"create_if_missing": False}
    try:
        return Store(directory, **existing_only)
    except Error as error:
        if error.code != "not_a_store":
            raise
    is_unbounded = options.get("max_disk") == UNLIMITED and "max_keys" not in options
    return Store(directory, **options if is_unbounded else _DEFAULT_LIMITS | options)
