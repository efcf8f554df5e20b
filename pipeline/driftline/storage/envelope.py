"""The container of everything that Driftline stores: versioned, checksummed and compressed.

Bytes 0 to 3 are `DRFT` and byte 4 is the format version. The rest is one Zstandard frame, with
its checksum, that holds MessagePack.
"""

import threading
from functools import lru_cache
from typing import Any

import msgspec
import zstandard

from driftline.errors import StoredStateError

FORMAT_VERSION = 2
_MAGIC = b"DRFT"
_HEADER = len(_MAGIC) + 1


@lru_cache(maxsize=8)
def _compressor(level: int, thread: int) -> zstandard.ZstdCompressor:
    """Setting one up costs as much as serializing a small model, and threads cannot share one."""
    return zstandard.ZstdCompressor(level=level, write_checksum=True)


def serialize(content: Any, level: int = -1) -> bytes:
    """A lower `level` is quicker, and compresses less."""
    compressor = _compressor(level, threading.get_ident())
    return _MAGIC + bytes([FORMAT_VERSION]) + compressor.compress(msgspec.msgpack.encode(content))


def deserialize(serialized: bytes, what: str, shape: Any = Any) -> Any:
    """Open `serialized` as the type `shape`. `what` names it in an error."""
    try:
        return msgspec.msgpack.decode(verify(serialized, what), type=shape)
    except msgspec.DecodeError as error:
        raise StoredStateError(f"{what} is corrupt: {error}.") from error


def format_version(serialized: bytes) -> int:
    return serialized[_HEADER - 1] if len(serialized) >= _HEADER else FORMAT_VERSION


def verify(serialized: bytes, what: str) -> bytes:
    """The MessagePack inside, once the version and the checksum have passed."""
    if len(serialized) <= _HEADER or not serialized.startswith(_MAGIC):
        raise StoredStateError(f"{what} was not written by Driftline.")
    if (version := format_version(serialized)) > FORMAT_VERSION:
        raise StoredStateError(
            f"{what} has format version {version}, and this Driftline reads up to "
            f"{FORMAT_VERSION}. Upgrade Driftline."
        )
    # A streaming decompressor does not allocate on the word of a damaged size field.
    frame = zstandard.ZstdDecompressor().decompressobj()
    try:
        content = frame.decompress(memoryview(serialized)[_HEADER:])
    except zstandard.ZstdError as error:
        raise StoredStateError(f"{what} is corrupt: {error}.") from error
    if not frame.eof:
        raise StoredStateError(f"{what} is corrupt: it ends early.")
    return content
