"""Limit the decompressed size of a ROS bag's chunks, which the RealSense SDK allocates unchecked.

A bag is a sequence of records. Each has a header of `name=value` fields and then its data, and all
three are prefixed by their length.
"""

import os
import re
from pathlib import Path

from face4d.utils.errors import DataError

BAG_SIGNATURE = b"#ROSBAG V2.0\n"
LENGTH_BYTES = 4
MAX_HEADER_BYTES = 1 << 16
MAX_CHUNK_BYTES = 256 << 20
"""The input size limit of a decompressed chunk, which contains one or a few frames."""
MAX_RECORD_COUNT = 20_000_000
"""The input size limit of the records. Each chunk is followed by an index for each topic."""

_CHUNK_SIZE_FIELD = re.compile(rb"\x09\0\0\0size=(.{4})", re.DOTALL)


def check_bag_chunks(path: Path) -> None:
    """Read the record headers of a bag. Any other file, or a malformed record, is left to the SDK.

    Parameters
    ----------
    path
        The recording.

    Raises
    ------
    DataError
        If the bag exceeds `MAX_CHUNK_BYTES` or `MAX_RECORD_COUNT`.
    """
    with path.open("rb") as file:

        def read_length() -> int:
            return int.from_bytes(file.read(LENGTH_BYTES), "little")

        if file.read(len(BAG_SIGNATURE)) != BAG_SIGNATURE:
            return
        for _ in range(MAX_RECORD_COUNT):
            if not 0 < (header_length := read_length()) <= MAX_HEADER_BYTES:
                return
            size_field = _CHUNK_SIZE_FIELD.search(file.read(header_length))
            if size_field and int.from_bytes(size_field[1], "little") > MAX_CHUNK_BYTES:
                raise DataError(f"has a chunk of more than {MAX_CHUNK_BYTES >> 20} MiB")
            file.seek(read_length(), os.SEEK_CUR)
    raise DataError(f"has more than {MAX_RECORD_COUNT:,} records")
