"""The start of a compressed piece of GPU code. Each gives b"" or a part where it is damaged."""


def unzstd(data: bytes, most: int) -> bytes:
    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(data).read(most)
    except zstandard.ZstdError:
        return b""


def unzlib(data: bytes, most: int) -> bytes:
    import zlib

    try:
        return zlib.decompressobj().decompress(data, most)
    except zlib.error:
        return b""


def unlz4(data: bytes, most: int) -> bytes:
    """A bare LZ4 block: runs of literals, each followed by a copy of earlier output."""
    out = bytearray()
    at = 0
    while at < len(data) and len(out) < most:
        token = data[at]
        literals, at = _length(token >> 4, data, at + 1)
        out += data[at : at + literals]
        at += literals
        distance = int.from_bytes(data[at : at + 2], "little")
        if not 0 < distance <= len(out):
            break
        copied, at = _length(token & 15, data, at + 2)
        copied = min(copied + 4, most)
        start = len(out) - distance
        out += (out[start : start + copied] * (copied // distance + 1))[:copied]
    return bytes(out[:most])


def _length(length: int, data: bytes, at: int) -> tuple[int, int]:
    more = length == 15
    while more and at < len(data):
        length += data[at]
        more = data[at] == 255
        at += 1
    return length, at
