import asyncio
import concurrent.futures
import http.client
import os
import signal
import socket
import subprocess
import sys

import pytest
from django.conf import settings
from django.test import override_settings

from ttlstore.django import TtlstoreCache

settings.configure(SECRET_KEY="first")


@pytest.fixture
def backend(directory):
    return TtlstoreCache(directory, {})


def test_follows_the_backend_contract(backend, store):
    backend.set("none", None)
    assert backend.get("none", "default") is None
    assert 290 < store.ttl(":1:none") <= 300
    assert not backend.add("none", 1)
    assert backend.add("expired", 1, 0)
    assert backend.set_many({"a": 1, "b": {2}}, 1000) == []
    assert backend.get_many(["a", "expired", "b"]) == {"a": 1, "b": {2}}
    assert backend.incr("a", 2) == 3
    assert store.ttl(":1:a") > 900
    assert backend.incr_version("a") == 2
    assert (backend.has_key("a"), backend.get("a", version=2)) == (False, 3)
    with pytest.raises(ValueError, match="not found"):
        backend.decr("a")
    assert backend.touch("b", 0)
    assert not backend.delete("b")
    backend.close()
    backend.clear()
    assert store.size() == 0


def test_async_increments_are_atomic(backend):
    async def run():
        await backend.aset_many({"n": 0})
        await asyncio.gather(*(backend.aincr("n") for _ in range(50)))
        return await backend.aget_many(["n"])

    assert asyncio.run(run()) == {"n": 50}


def test_reads_only_entries_signed_for_their_key(backend, store):
    backend.set("a", 1)
    store.set(":1:copy", store.get(":1:a"))
    store.set(":1:short", b"")
    assert backend.get_many(["a", "copy", "short"]) == {"a": 1}
    with override_settings(SECRET_KEY="second", SECRET_KEY_FALLBACKS=["first"]):
        assert backend.get("a") == 1
    with override_settings(SECRET_KEY="second"):
        assert not backend.has_key("a")
        assert not backend.touch("a")
        assert backend.add("a", 2)


@pytest.mark.parametrize("options", [[], ["--preload"]])
def test_gunicorn_loses_no_write_when_a_worker_is_killed(directory, options):
    def fetch(path):
        connection = http.client.HTTPConnection(*address, timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200
            return response.read().decode()
        finally:
            connection.close()

    def count(index):
        try:
            number, pid = map(int, fetch("/count").split())
        except (ConnectionError, ValueError, http.client.HTTPException):
            return None
        if index == 300:
            os.kill(pid, signal.SIGKILL)
        return number

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        command = [sys.executable, "-m", "gunicorn", "--workers=4", "--no-control-socket", *options]
        server = subprocess.Popen(
            [*command, f"--bind=fd://{listener.fileno()}", "django_site"],
            cwd=os.path.dirname(__file__),
            env=os.environ | {"CACHE_DIRECTORY": directory},
            pass_fds=[listener.fileno()],
        )
    try:
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            numbers = [number for number in pool.map(count, range(1000)) if number is not None]
            page = fetch("/page")
            assert set(pool.map(fetch, ["/page"] * 50)) == {page}
        assert len(set(numbers)) == len(numbers) >= 999
        assert count(0) in (len(numbers) + 1, 1001)
    finally:
        server.terminate()
        server.wait()
