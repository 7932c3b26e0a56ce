import collections
import datetime
import io
import math
import os
import pickle
import random
import threading
import time

import pytest

import ttlstore


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 0, -(2**63), 2**63, -(10**5000), -0.0, math.inf, "", "\ud800\r\n" * 10_000),
        *(b"\0", bytearray(b"a"), (), [[]], {(1, 2): {None}}, frozenset({1, "a"})),
    ],
    ids=lambda value: type(value).__name__,
)
def test_plain_data_keeps_its_types(cache, value):
    for each in value, [value]:
        cache[each] = each
        assert (type(cache[each]), cache[each]) == (type(each), each)


def test_unsupported_value_names_its_type_and_changes_nothing(cache):
    cycle = []
    cycle.append(cycle)
    cache["k"] = 1
    for value, cause in (
        ([datetime.date.min], "type date"),
        (collections.OrderedDict(), "OrderedDict"),
        (cycle, "nested"),
    ):
        with pytest.raises(TypeError, match=f"{cause}.*pickle=True"):
            cache["k"] = value
    assert cache["k"] == 1


class MakesDirectory:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_only_the_readers_option_unpickles(cache, directory, tmp_path):
    payload = MakesDirectory(str(tmp_path / "marker"))
    with ttlstore.Cache(directory, pickle=True) as trusting:
        trusting["k"] = payload
        trusting[payload] = 1
        with pytest.raises(TypeError, match="pickle=True"):
            cache["k"]
        assert list(cache) == ["k"]
        assert not os.path.exists(payload.path)
        trusting["k"]
        assert os.path.exists(payload.path)


def test_mutated_data_decodes_or_raises(cache):
    cache["k"] = {"a": [1, 2.5, (b"x", None)], frozenset({2**70}): {"é"}}
    item = cache.store.get_item("k")
    rng = random.Random(0)
    error_count = 0
    for _ in range(3000):
        data = bytearray(item.value)
        data[rng.randrange(len(data))] = rng.randrange(256)
        cache.store.set("k", data, metadata=item.metadata)
        try:
            cache["k"]
        except (ValueError, TypeError):
            error_count += 1
    assert 1000 < error_count < 3000


def test_default_bound_applies_only_to_a_new_store(cache, tmp_path):
    assert cache.store.stats()["max_disk"] == 2**30
    ttlstore.Store(tmp_path / "unbounded").close()
    with ttlstore.Cache(tmp_path / "unbounded") as existing:
        assert existing.store.stats()["max_disk"] is None
    with ttlstore.Cache(tmp_path / "small", size_limit=8 * 2**20, sqlite_cache_size=1) as small:
        for index in range(300):
            small[index] = os.urandom(100_000)
        assert small.volume() <= 8 * 2**20
    with pytest.raises(TypeError, match="size_limt"):
        ttlstore.Cache(tmp_path / "other", size_limt=1)


def test_works_after_close_and_pickling(cache):
    cache["k"] = 1
    cache.close()
    with pickle.loads(pickle.dumps(cache)) as copy:
        assert copy.incr("k") == 2
    assert cache["k"] == 2


def test_close_releases_the_store_after_a_running_transaction(cache, directory):
    with cache.transact():
        closer = threading.Thread(target=cache.close)
        closer.start()
        closer.join(0.1)
        cache["k"] = 1
    closer.join()
    assert cache["k"] == 1
    cache.close()
    assert "ttlstore.control" not in os.listdir(directory)


def test_streams_and_seeks(cache):
    data = os.urandom(3_000_000)
    cache.set("k", io.BytesIO(data), read=True)
    assert not cache.add("k", io.BytesIO(b"other"), read=True)
    with cache.read("k") as file:
        del cache["k"]
        file.seek(-10, io.SEEK_END)
        assert file.read(20) == data[-10:]
        file.seek(5)
        assert file.read() == data[5:]


def test_expire_removes_keys_before_a_later_time(cache):
    for key, seconds in ("soon", 100), ("late", 1000), ("never", None):
        cache.set(key, 1, seconds)
    assert cache.expire(time.time() + 500) == 1
    assert sorted(cache) == ["late", "never"]


def test_transaction_nests_and_rolls_back(cache):
    cache["k"] = 1
    with pytest.raises(ZeroDivisionError), cache.transact():
        with cache.transact():
            assert cache.incr("k") == 2
        with pytest.raises(ttlstore.Error, match="not available in a batch"):
            len(cache)
        raise ZeroDivisionError
    assert cache["k"] == 1


@pytest.mark.parametrize("limits", [{}, {"eviction_policy": "none"}, {"sync": "always"}])
def test_threads_wait_for_a_transaction_without_the_gil(directory, limits):
    def count():
        for _ in range(50):
            with cache.transact():
                value = cache.get("n", 0)
                time.sleep(0)  # Lets another thread call the cache.
                cache["n"] = value + 1
            cache.incr("n")
            cache["other"] = cache["n"]

    with ttlstore.Cache(directory, **limits) as cache:
        threads = [threading.Thread(target=count) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert cache["n"] == 400


def test_lock_excludes_other_processes(cache, run_script):
    run_script(
        "for _ in range(100):\n"
        "    with ttlstore.Lock(cache, 'lock'): cache['n'] = cache.get('n', 0) + 1",
        count=4,
    )
    assert cache["n"] == 400
    assert not ttlstore.Lock(cache, "lock").locked()


def test_throttle_delays_calls_beyond_the_rate(cache):
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds

    get_time = ttlstore.throttle(cache, 2, 1, time_func=lambda: now[0], sleep_func=sleep)(
        lambda: now[0]
    )
    assert [get_time() for _ in range(5)] == pytest.approx([0, 0, 0.5, 1, 1.5])


def test_forked_children_and_daemon_threads_exit_cleanly(cache, run_script):
    run_script(
        "import os, threading, warnings\n"
        "warnings.simplefilter('ignore', DeprecationWarning)\n"
        "if os.fork() == 0: cache['child'] = 1; os._exit(0)\n"
        "os.wait()\n"
        "def write():\n"
        "    while True: cache['large'] = bytes(300_000)\n"
        "threading.Thread(target=write, daemon=True).start()\n"
        "while 'large' not in cache: pass"
    )
    assert cache["child"] == 1


def test_shares_values_with_the_programs(cache, run_program):
    cache["text"], cache["number"] = "é", 41
    assert run_program("get", "text") == "é".encode()
    assert cache.store.increment("number") == cache["number"] == 42
    run_program("set", "foreign", "value", "--metadata", "headers")
    assert cache["foreign"] == b"value"
