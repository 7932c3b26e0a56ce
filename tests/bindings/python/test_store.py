import datetime
import errno
import math

import pytest

import ttlstore

YEAR_2100 = datetime.datetime(2100, 1, 1, tzinfo=datetime.UTC)


def test_commands(store):
    assert store.set("k", memoryview(b"12"), YEAR_2100)
    assert not store.set(b"k", "other", when="absent")
    assert store.increment("k", 3) == 15
    assert store.compare_and_set("k", "15", "value")
    assert store.get_item("k").deadline == YEAR_2100.timestamp()
    assert store.expire("k", datetime.timedelta(hours=1), lt=True)
    assert store.set("k", "value", ttlstore.KEEP)
    assert 3500 < store.ttl("k") <= 3600
    assert store.persist("k")
    assert (store.ttl("k"), store.ttl("absent")) == (math.inf, None)
    assert store.get_range("k", 1, 3) == b"alu"
    assert store.get_many(["k", b"absent"]) == [b"value", None]
    assert store.scan(0, "k*", 10_000) == (0, [b"k"])
    assert store.get_and_renew("k", 10) == store.get_and_erase("k") == b"value"
    assert "k" not in store


def test_attributes_streams_and_stale_reads(store):
    with store.open_writer("k", 0) as writer:
        writer.write(b"old")
        assert writer.commit(metadata="etag", tags=["user"], stale_for=60)
    with store.open_writer("discarded") as writer:
        writer.write(b"x")
    assert store.get("k") is store.get("discarded") is None
    info = store.open_reader("k", stale=True).info
    assert (info.value_size, info.metadata, info.tags, info.is_stale) == (
        3,
        b"etag",
        [b"user"],
        True,
    )
    assert store.get_or_compute("k", lambda: 1 / 0, stale_if_error=True) == b"old"

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.get_or_compute("k", interrupt, stale_if_error=True)
    assert store.set_metadata("k", "new", 60)
    assert store.get("k") == b"old"
    assert store.erase_by_tag("user") == 1


def test_dump_and_load(store, tmp_path):
    store.set("k", "v")
    assert store.dump(tmp_path / "backup") == 1
    store.clear()
    assert store.load(tmp_path / "backup", "replace") == 1
    assert store.get("k") == b"v"
    with pytest.raises(FileNotFoundError) as error:
        store.load(tmp_path / "missing")
    assert error.value.errno == errno.ENOENT


def test_errors_name_their_cause(store):
    for call, kind, message in (
        (lambda: store.set("k", "v", math.nan), ValueError, "NaN"),
        (lambda: store.set("k", "v", datetime.datetime(2100, 1, 1)), ValueError, "time zone"),
        (lambda: store.set("k", "v", tags="user"), TypeError, "not one string"),
        (lambda: store.set("k", 1), TypeError, "bytes-like"),
        (lambda: store.set_limits(max_disk=-1), TypeError, "max_disk"),
        (lambda: store.set_limits(eviction="lru"), ttlstore.Error, "allkeys-lru"),
    ):
        with pytest.raises(kind, match=message):
            call()
    store.set_limits(max_keys=1)
    with pytest.raises(ttlstore.Error) as error, store.batch():
        store.set("a", "1")
        store.set("b", "2")
    assert (error.value.code, store.size()) == ("full", 0)
    store.close()
    with pytest.raises(ttlstore.ClosedError):
        store.get("k")
