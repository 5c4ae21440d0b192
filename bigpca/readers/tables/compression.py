"""The bytes of a text file, which its suffix may declare compressed."""

import lzma
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from bigpca.errors import BigpcaError, InputError, NotFoundError, require
from bigpca.filesystem import Location
from bigpca.readers.format import CODEC_BY_SUFFIX

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


class ByteStream(Protocol):
    """What a file and pyarrow's decompressing streams have in common."""

    def read(self, size: int, /) -> bytes: ...


def codec_of(location: Location) -> str | None:
    return CODEC_BY_SUFFIX.get(os.path.splitext(location.name.lower())[1])


@contextmanager
def decompressed(location: Location) -> Iterator[ByteStream]:
    """The file's plain bytes. Failures to read them leave as errors of ours."""
    codec = codec_of(location)
    try:
        with location.open() as raw:
            if codec is None:
                yield raw
            elif codec == "xz":  # which pyarrow lacks
                with lzma.open(raw) as file:
                    yield file
            else:
                with pa.CompressedInputStream(raw, codec) as file:
                    yield file
    except BigpcaError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{location} does not exist.") from None
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(
            f"cannot read {location}: {error}\nCheck that it is complete and named for its format."
        ) from error
