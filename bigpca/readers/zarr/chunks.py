"""Decoding one zarr chunk into a given buffer.

zarr's pipeline allocates and copies every chunk, on one event loop for the whole process. For the
usual codecs, numcodecs can instead decode straight into a reused buffer on the calling thread.
Any other array is read by the pipeline.
"""

import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import deflate
import google_crc32c
import numcodecs
import numcodecs.abc
import numpy as np
import zarr
from zarr.abc.codec import BaseCodec

from bigpca.errors import BigpcaError, InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.narrow_floats import BFLOAT16_BITS
from bigpca.readers.schema import NUMERIC_KINDS

COMPRESSORS = ("zstd", "blosc", "lz4", "gzip", "zlib")
# libdeflate is two to four times as fast as the zlib behind numcodecs.
INFLATERS = {"gzip": deflate.gzip_decompress, "zlib": deflate.zlib_decompress}
CHECKSUM_BYTES = 4
BLOSC_HEADER_BYTES = 16  # of which the last four hold the chunk's stored length
END_MARK = bytes.fromhex("9e3779b97f4a7c15")  # any bytes that data is unlikely to end with


@contextmanager
def blaming(folder: Location, describe_part: Callable[[], str]) -> Iterator[None]:
    """Within this context, a codec's failure is blamed on a part of the array in `folder`."""
    try:
        yield
    except Exception as error:  # every codec has its own way to fail
        is_system_error = bool(getattr(error, "errno", None))
        if is_system_error or isinstance(error, BigpcaError | MemoryError):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"cannot decode {describe_part()} of {folder}: it is corrupt ({cause}).\n"
            "Write that part of the array again, or restore it from a copy."
        ) from error


def without_checksum(data: np.ndarray) -> np.ndarray:
    """The bytes before the checksum that zarr's crc32c codec appends, if that is right."""
    body, stored = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
    if int(google_crc32c.value(body)).to_bytes(CHECKSUM_BYTES, "little") != stored.tobytes():
        raise ValueError("its checksum does not match")
    return body


def codec_name(codec: BaseCodec) -> str:
    """Its name in the zarr 3 specification."""
    return str(codec.to_dict()["name"])


def codec_setting(codec: BaseCodec, key: str) -> object:
    """An entry of its configuration, as the zarr 3 specification spells it."""
    configuration = codec.to_dict().get("configuration")
    return configuration.get(key) if isinstance(configuration, dict) else None


def byte_order(bytes_codec: BaseCodec) -> Literal["<", ">"]:
    return ">" if codec_setting(bytes_codec, "endian") == "big" else "<"


@dataclass(frozen=True)
class ChunkDecoder:
    """Decodes chunks that are C-order numbers, compressed once at most."""

    dtype: np.dtype  # as stored
    compressor: numcodecs.abc.Codec | None
    has_checksum: bool

    @classmethod
    def of(cls, array: zarr.Array) -> "ChunkDecoder | None":
        """None if the array's chunks are of any other kind."""
        is_bfloat16 = array.dtype.names == BFLOAT16_BITS.names
        holds_numbers = is_bfloat16 or array.dtype.kind in NUMERIC_KINDS
        if not holds_numbers or array.ndim == 0 or array.filters:
            return None
        if array.serializer is None:  # only format 3 has one
            return cls._of_format_2(array)
        if codec_name(array.serializer) != "bytes":
            return None
        names = [codec_name(codec) for codec in array.compressors if isinstance(codec, BaseCodec)]
        has_checksum = names[-1:] == ["crc32c"]
        if has_checksum:
            names.pop()
        if len(names) > 1 or not set(names) <= set(COMPRESSORS):
            return None
        compressor = numcodecs.get_codec({"id": names[0]}) if names else None
        return cls(array.dtype.newbyteorder(byte_order(array.serializer)), compressor, has_checksum)

    @classmethod
    def _of_format_2(cls, array: zarr.Array) -> "ChunkDecoder | None":
        compressor = array.compressors[0] if array.compressors else None
        is_usual = compressor is None or getattr(compressor, "codec_id", None) in COMPRESSORS
        if array.order != "C" or not is_usual:
            return None
        return cls(array.dtype, compressor, has_checksum=False)

    @property
    def is_raw(self) -> bool:
        """Whether a chunk's bytes can be used where they lie."""
        return self.compressor is None and not self.has_checksum and self.dtype.isnative

    @property
    def copies(self) -> int:
        """Buffers of a chunk's size that decoding holds, apart from its target."""
        if self.compressor is not None and self.compressor.codec_id in INFLATERS:
            return 2  # libdeflate returns a buffer of its own
        return 1

    def decode(self, data: bytes | memoryview, out: memoryview) -> None:
        """Write a chunk's bytes to `out`, which has their size."""
        encoded = memoryview(data)
        if self.has_checksum:
            encoded = without_checksum(np.frombuffer(encoded, np.uint8)).data
        if self.compressor is None:
            _copy(encoded, out)
        elif self.compressor.codec_id in INFLATERS:
            _copy(memoryview(_inflated(self.compressor.codec_id, encoded, len(out))), out)
        else:
            _decompress(self.compressor, encoded, out)


def _inflated(codec_id: str, encoded: memoryview, size: int) -> bytes | bytearray:
    data = INFLATERS[codec_id](encoded, size)
    if codec_id == "gzip" and len(data) < size:
        # gzip data may have several members, and libdeflate stops after the first.
        return gzip.GzipFile(fileobj=io.BytesIO(encoded)).read(size + 1)
    return data


def _copy(data: memoryview, out: memoryview) -> None:
    # numpy copies without the GIL, and the reshape fails if the sizes differ.
    np.frombuffer(out, np.uint8).reshape(len(data))[:] = data


def _decompress(compressor: numcodecs.abc.Codec, encoded: memoryview, out: memoryview) -> None:
    if compressor.codec_id == "blosc":
        # blosc trusts the length in its header, and would read past a truncated chunk.
        declared = int.from_bytes(encoded[BLOSC_HEADER_BYTES - 4 : BLOSC_HEADER_BYTES], "little")
        if not BLOSC_HEADER_BYTES <= declared <= len(encoded):
            raise ValueError("it is truncated")
    # numcodecs accepts a chunk that is too short for `out`: a mark at the end tells.
    mark = END_MARK[: len(out)]
    out[-len(mark) :] = mark
    compressor.decode(encoded, out)
    if out[-len(mark) :] == mark and len(compressor.decode(encoded)) != len(out):
        raise ValueError("it is too short")
