"""Times the Python package against diskcache, and its Django backend against Django's own."""

import functools
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import diskcache
from django.conf import settings
from django.utils.module_loading import import_string

import ttlstore

RUN_COUNT = 3
KEY_COUNTS = {100: 20_000, 10 * 1024: 5_000, 2**20: 100}
WORKER_COUNT = 4
DJANGO_SECONDS = 1.0
DJANGO_BACKENDS = "django.core.cache.backends."

type Rates = dict[str, float]


def measure_rate(call: Callable[[str], object], keys: list[str], sync: bool = False) -> float:
    start_time = time.perf_counter()
    for key in keys:
        if not call(key):
            raise RuntimeError("a call lost a value")
    if sync:
        os.sync()
    return len(keys) / (time.perf_counter() - start_time)


def measure_cache(cache_type: Any, directory: str, size: int) -> Rates:
    keys = [os.urandom(12).hex() for _ in range(KEY_COUNTS[size])]
    shuffled = random.sample(keys, len(keys))
    value = os.urandom(size)
    with cache_type(directory) as cache:
        os.sync()
        rates = {"set": measure_rate(lambda key: cache.set(key, value, 3600), keys, sync=True)}
        rates["get"] = measure_rate(cache.get, shuffled)
        memoized = cache.memoize(expire=3600)(lambda key: value)
        measure_rate(memoized, keys[: len(keys) // 4], sync=True)
        return rates | {"memoize hit": measure_rate(memoized, keys[: len(keys) // 4] * 4)}


def run_django_worker(backend: str, location: str, size: int, worker: int) -> float:
    """Makes nine gets for each set. The file backend lists its directory on each set."""
    cache = import_string(backend)(
        location, {"OPTIONS": {}} if "redis" in backend else {"OPTIONS": {"MAX_ENTRIES": 10**6}}
    )
    keys = [f"{worker}:{index}" for index in range(min(KEY_COUNTS[size], 200) // WORKER_COUNT)]
    value = os.urandom(size)
    cache.set_many(dict.fromkeys(keys, value))
    start_time = time.perf_counter()
    count = 0
    while (elapsed := time.perf_counter() - start_time) < DJANGO_SECONDS:
        cache.set(random.choice(keys), value)
        for key in random.choices(keys, k=9):
            if cache.get(key) is None:
                raise RuntimeError("a call lost a value")
        count += 10
    return count / elapsed


def measure_django(backend: str, location: str, size: int) -> Rates:
    work = functools.partial(run_django_worker, backend, location, size)
    with multiprocessing.get_context("fork").Pool(WORKER_COUNT) as pool:
        return {"90% gets": sum(pool.map(work, range(WORKER_COUNT), chunksize=1))}


def measure_django_redis(directory: str, size: int) -> Rates:
    path = os.path.join(directory, "socket")
    command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while not os.path.exists(path) and server.poll() is None:
                time.sleep(0.01)
            return measure_django(DJANGO_BACKENDS + "redis.RedisCache", f"unix://{path}", size)
        finally:
            server.terminate()


def print_comparison(
    own: Callable[[str, int], Rates], peers: dict[str, Callable[[str, int], Rates]]
) -> None:
    def get_median(runs: Iterable[Rates], phase: str) -> float:
        return statistics.median(rates[phase] for rates in runs) / 1000

    for size in KEY_COUNTS:
        runs: dict[str, list[Rates]] = {}
        for name, measure in list(({"ttlstore": own} | peers).items()) * RUN_COUNT:
            with tempfile.TemporaryDirectory(prefix="ttlstore-bench-", dir="/var/tmp") as directory:
                runs.setdefault(name, []).append(measure(directory, size))
        for name in peers:
            for phase in runs[name][0]:
                own_rate, peer_rate = (get_median(runs[each], phase) for each in ("ttlstore", name))
                cells = f"{own_rate:.2f} | {peer_rate:.2f} | {own_rate / peer_rate:.2f}"
                print(f"| {name} | {size} | {phase} | {cells} |", flush=True)


if __name__ == "__main__":
    settings.configure(SECRET_KEY="benchmark")
    print("| Python, thousands per second | Value | Phase | ttlstore | Peer | Ratio |")
    print("|---|--:|---|--:|--:|--:|")
    print_comparison(
        functools.partial(measure_cache, ttlstore.Cache),
        {"diskcache": functools.partial(measure_cache, diskcache.Cache)},
    )
    print_comparison(
        functools.partial(measure_django, "ttlstore.django.TtlstoreCache"),
        {
            "Django on Redis": measure_django_redis,
            "Django on files": functools.partial(
                measure_django, DJANGO_BACKENDS + "filebased.FileBasedCache"
            ),
        },
    )
