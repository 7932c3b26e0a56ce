"""A stored value as a binary file object."""

import io
from collections.abc import Buffer

from ._native import ValueReader


class _RawValueFile(io.RawIOBase):
    def __init__(self, reader: ValueReader) -> None:
        self._reader = reader
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        count = self._reader.read_into(self._position, buffer)
        self._position += count
        return count

    def readall(self) -> bytes:
        data = self._reader.read(self._position)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._reader.size)[whence]
        if position < 0:
            raise ValueError(f"cannot seek to position {position}")
        self._position = position
        return position

    def close(self) -> None:
        if not self.closed:
            del self._reader  # It keeps the value's blob file on disk.
        super().close()


def open_value_file(reader: ValueReader) -> io.BufferedIOBase:
    return io.BufferedReader(_RawValueFile(reader), 64 * 1024)
