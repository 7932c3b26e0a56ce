#!/usr/bin/env python3
"""Tests the server with redis-py. The argument is the port."""

import contextlib
import importlib
import sys
from typing import Any

# Debian's package has no type annotations.
redis: Any = importlib.import_module("redis")


def check_strings(client: Any) -> None:
    assert client.set("key", b"\x00\xff", ex=1000, nx=True)
    assert client.get("key") == b"\x00\xff"
    assert 0 < client.ttl("key") <= 1000
    assert client.incrbyfloat("number", 1.5) == 1.5
    assert client.mget("number", "absent") == [b"1.5", None]
    assert client.restore("copy", 0, client.dump("key"))
    assert sorted(client.scan_iter()) == [b"copy", b"key", b"number"]


def check_transactions(client: Any) -> None:
    pipeline = client.pipeline()
    for _ in range(5000):
        pipeline.incr("count")
    assert pipeline.execute() == list(range(1, 5001))

    pipeline.watch("count")
    client.decr("count")
    pipeline.multi()
    pipeline.delete("count")
    with contextlib.suppress(redis.WatchError):
        pipeline.execute()
    assert client.get("count") == b"4999"


def check_introspection(client: Any) -> None:
    assert client.info()["db0"]["keys"] == client.dbsize()
    assert client.client_info()["name"] == "python"
    assert [each["name"] for each in client.client_list()] == ["python"] * 2
    assert client.command()["mset"]["step_count"] == 2
    assert client.config_set("slowlog-log-slower-than", 0)
    assert client.echo("slow") == b"slow"
    assert client.slowlog_get(1)[0]["command"] == b"ECHO slow"


def check_expiry_event(client: Any) -> None:
    assert client.config_set("notify-keyspace-events", "Ex")
    subscription = client.pubsub()
    subscription.psubscribe("__keyevent@*__:expired")
    assert subscription.get_message(timeout=60)["type"] == "psubscribe"
    client.set("brief", "value", px=20)
    assert subscription.get_message(timeout=60)["data"] == b"brief"


def main() -> None:
    client = redis.Redis("127.0.0.1", int(sys.argv[1]), client_name="python")
    for step in (check_strings, check_transactions, check_introspection, check_expiry_event):
        step(client)
    print("done")


main()
