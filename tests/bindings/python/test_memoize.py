import asyncio
import math
import os
import threading

import pytest

import ttlstore


def test_keys_follow_the_options(cache):
    calls = []

    @cache.memoize(typed=True, ignore=(1, "log"), expire=60, tag="results")
    def record(*args, **kwargs):
        calls.append(args[0])

    for first, second in (1, 1), (1, 2), (1.0, 1), ("1", 1):
        assert record(first, second, log=second, b=1, a=2) is None
    record(1, 3, a=2, b=1)
    assert calls == [1, 1.0, "1"]
    cache[record.__cache_key__("preset")] = "text"
    assert record("preset") == "text"
    assert cache.evict("results") == 3
    with pytest.raises(TypeError, match="parentheses"):
        cache.memoize(record)


def test_recurses_and_works_in_a_transaction(cache):
    @cache.memoize()
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert fibonacci(100) == 354224848179261915075
    with cache.transact():
        assert fibonacci(102) == 927372692193078999176


def test_threads_share_an_exception_that_is_not_cached(cache):
    barrier, errors = threading.Barrier(4), []

    @cache.memoize()
    def fail():
        threading.Event().wait(0.05)
        raise LookupError("unavailable")

    def call():
        barrier.wait()
        with pytest.raises(LookupError) as error:
            fail()
        errors.append(str(error.value))

    threads = [threading.Thread(target=call) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (errors, len(cache)) == (["unavailable"] * 4, 0)


@pytest.mark.parametrize("prefix, call", [("", "load()"), ("async ", "asyncio.run(load())")])
def test_one_process_runs_the_function(cache, run_script, prefix, call):
    outputs = run_script(
        "import asyncio\n"
        "@cache.memoize()\n"
        f"{prefix}def load():\n"
        "    while cache['started'] < 4: pass\n"
        "    return cache.incr('runs')\n"
        f"cache.incr('started'); print({call})",
        count=4,
    )
    assert (outputs, cache["runs"]) == (["1\n"] * 4, 1)


def test_waiting_task_takes_over_from_a_cancelled_one(cache):
    async def run():
        started, calls = asyncio.Event(), []

        @cache.memoize()
        async def load():
            calls.append(None)
            if len(calls) == 1:
                started.set()
                await asyncio.Future()
            return len(calls)

        first = asyncio.create_task(load())
        await started.wait()
        others = asyncio.gather(*(load() for _ in range(50)))
        await asyncio.sleep(0)
        first.cancel()
        assert await others == [2] * 50

    asyncio.run(run())


def test_returns_results_beyond_the_limits(directory):
    calls = []
    with ttlstore.Cache(directory, size_limit=4 * 2**20) as cache:

        @cache.memoize(expire=math.inf)
        def make_bytes(text, size):
            calls.append(size)
            with cache:
                return os.urandom(size)

        assert make_bytes("a" * 70_000, 5) == make_bytes("a" * 70_000, 5)
        assert len(make_bytes("", 3 * 2**20)) == 3 * 2**20
        assert (calls, len(cache)) == ([5, 3 * 2**20], 1)


def test_function_can_retry_by_calling_itself(cache):
    @cache.memoize()
    def retry():
        return retry() if cache.incr("sync") < 3 else "done"

    @cache.memoize()
    async def retry_async():
        return await retry_async() if cache.incr("async") < 3 else "done"

    assert retry() == asyncio.run(retry_async()) == "done"
