"""An embedded, durable cache that several processes can share.

`Cache` stores Python objects, with diskcache's interface. `Store` is the C++ API on bytes.
"""

from ._cache import Cache
from ._native import (
    UNLIMITED,
    ClosedError,
    Error,
    ExpiryConstant,
    Item,
    ItemInfo,
    Store,
    Timeout,
    ValueReader,
    ValueWriter,
    __version__,
)
from ._recipes import Lock, throttle

KEEP = ExpiryConstant.KEEP

__all__ = [
    "KEEP",
    "UNLIMITED",
    "Cache",
    "ClosedError",
    "Error",
    "Item",
    "ItemInfo",
    "Lock",
    "Store",
    "Timeout",
    "ValueReader",
    "ValueWriter",
    "__version__",
    "throttle",
]
