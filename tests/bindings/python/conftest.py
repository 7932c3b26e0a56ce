import os
import subprocess
import sys

import pytest

import ttlstore


@pytest.fixture
def directory(tmp_path):
    return str(tmp_path / "cache")


@pytest.fixture
def cache(directory):
    with ttlstore.Cache(directory) as opened:
        yield opened


@pytest.fixture
def store(directory):
    with ttlstore.Store(directory) as opened:
        yield opened


@pytest.fixture
def run_script(directory):
    """Starts Python processes in which `cache` is open. Each must succeed without a message."""

    def run(source, count=1):
        command = [
            sys.executable,
            "-c",
            f"import ttlstore\ncache = ttlstore.Cache({directory!r})\n{source}",
        ]
        processes = [
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            for _ in range(count)
        ]
        results = [process.communicate(timeout=120) for process in processes]
        assert [errors for _, errors in results] == [""] * count
        assert [process.returncode for process in processes] == [0] * count
        return [output for output, _ in results]

    return run


@pytest.fixture
def run_program(directory):
    if "TTLSTORE_PROGRAM" not in os.environ:
        pytest.skip("TTLSTORE_PROGRAM does not name the ttlstore program")
    return lambda name, *arguments: subprocess.check_output(
        [os.environ["TTLSTORE_PROGRAM"], name, directory, *arguments]
    )
