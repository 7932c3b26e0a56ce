"""Runs the same seeded calls on diskcache and on ttlstore, and compares every result."""

import io
import operator
import random
import time

import diskcache
import pytest

KEYS = [1, 1.0, True, "1", b"1", "", "é", (1, "a"), None, 2.5, 2**70, -3]
VALUES = [0, 7, -2.5, "text", "", b"", b"bytes", None, False, 2**80, [1, (2, {"a": b"b"})], {3}]
VALUES += [b"x" * 40_000, "y" * 40_000]
TAGS = [None, None, "a", "b", 3, b"a"]
EXPIRES = [None, None, 3600, 7200.5, 0, -1]


def make_call(rng, depth=0):
    key, value = rng.choice(KEYS), rng.choice(VALUES)
    expire, tag = rng.choice(EXPIRES), rng.choice(TAGS)
    flags = {"expire_time": rng.random() < 0.3, "tag": rng.random() < 0.3}
    read = rng.random() < 0.3
    delta, default = rng.choice([1, -4, 0.5]), rng.choice([0, 10, None])
    data = rng.randbytes(rng.choice([0, 10, 70_000]))

    def increment(cache):
        # diskcache adds to the pickled bytes of a bool or a large int.
        current = cache.get(key)
        return None if current is False or current == 2**80 else cache.incr(key, delta, default)

    def evict(cache):
        # diskcache also counts the expired entries that it has not yet removed.
        cache.expire()
        return cache.evict(tag)

    def transact(cache):
        with cache.transact():
            return [get_outcome(call, cache) for call in nested]

    calls = [
        lambda cache: cache.set(key, value, expire, tag=tag),
        lambda cache: cache.add(key, value, expire, tag=tag),
        lambda cache: cache.set(key, io.BytesIO(data), expire, read=True, tag=tag),
        lambda cache: cache.get(key, "default", read=read, **flags),
        lambda cache: cache.pop(key, "default", **flags),
        lambda cache: cache.read(key),
        lambda cache: cache.touch(key, expire),
        lambda cache: cache.delete(key),
        lambda cache: cache[key],
        lambda cache: operator.setitem(cache, key, value),
        lambda cache: operator.delitem(cache, key),
        lambda cache: key in cache,
        increment,
    ]
    if depth == 0:
        nested = [make_call(rng, 1) for _ in range(rng.randrange(4))]
        calls += [evict, transact]
    return rng.choice(calls)


def describe(result):
    if isinstance(result, io.IOBase):
        with result:
            return "file", result.read()
    if isinstance(result, tuple):
        return [describe(each) for each in result]
    if isinstance(result, float) and result > 1e9:
        return "deadline", round((result - time.time()) / 3600)
    return type(result), result


def get_outcome(call, cache):
    try:
        return describe(call(cache))
    except (KeyError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_diskcache(cache, tmp_path, seed):
    rng = random.Random(seed)
    with diskcache.Cache(str(tmp_path / "peer")) as peer:
        for step in range(3000):
            call = make_call(rng)
            assert get_outcome(call, cache) == get_outcome(call, peer), step
        peer.expire()
        assert len(cache) == len(peer) == len(list(cache))
        assert all(key in peer for key in cache)
        assert cache.clear() == peer.clear()
