"""Parser for PCD, the Point Cloud Library's format, by pypcd4.

The coordinates are returned as stored. `VIEWPOINT` is the pose of the sensor, and is not applied.
The header is validated first, because pypcd4 allocates whatever a file declares.
"""

import io
import re
import struct
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from face4d.geometry.mesh import MAX_VERTICES, Mesh
from face4d.geometry.point_cloud import triangulate_point_cloud
from face4d.utils.errors import DataError

if TYPE_CHECKING:
    from pypcd4 import MetaData

MAX_HEADER_BYTES = 1 << 16
MAX_VALUES_PER_POINT = 2048
"""More than a position, a color and one of the library's feature histograms need."""
MAX_DATA_BYTES = 1 << 29
"""The limit on the decoded points. A full HD cloud with color and normals takes 100 MB."""

_DATA_LINE = re.compile(rb"^DATA[ \t]+\w+[ \t\r]*\n", re.MULTILINE)
_COMPRESSED_SIZES = struct.Struct("<II")
"""The sizes of the compressed and of the decompressed points, which precede them."""


def parse_pcd(data: bytes, path: Path, textured: bool) -> Mesh:
    """Parse an `ascii`, `binary` or `binary_compressed` PCD file, and triangulate its points.

    Parameters
    ----------
    data
        The contents of the file.
    path
        Unused, because the format references no other file.
    textured
        Whether to read the colors too.

    Returns
    -------
    Mesh
        The surface. The NaN points of an organized cloud are dropped.

    Raises
    ------
    DataError
        If the file is malformed or exceeds a size limit.
    """
    if not (data_line := _DATA_LINE.search(data, endpos=MAX_HEADER_BYTES)):
        raise DataError("is not a PCD file: its header has no DATA line")
    try:
        metadata = _parse_header(data[: data_line.end()].decode("utf-8", "replace"))
        records = _read_records(metadata, data[data_line.end() :])
        points = np.column_stack([records[axis] for axis in "xyz"])
    except DataError:
        raise
    except (ValueError, LookupError, TypeError, RuntimeError, struct.error) as error:
        raise DataError(f"is not a valid PCD file ({' '.join(str(error).split())})") from error
    if len(records) != metadata.points:
        raise DataError(f"declares {metadata.points:,} points, but contains {len(records):,}")
    return triangulate_point_cloud(points, _unpack_colors(records) if textured else None)


def _parse_header(text: str) -> MetaData:
    """Parse the header, and check its fields."""
    from pypcd4 import MetaData

    # pypcd4 requires COUNT, which is optional, and rejects versions that differ only in VIEWPOINT.
    lines = [line.strip() for line in text.splitlines() if not line.startswith("VERSION")]
    fields = next((line.split()[1:] for line in lines if line.startswith("FIELDS")), [])
    if not {"x", "y", "z"} <= set(fields):
        raise DataError(f"its FIELDS must include x, y and z, but are: {' '.join(fields)}")
    metadata = MetaData.parse_header(["COUNT" + " 1" * len(fields), *lines])
    if metadata.points > MAX_VERTICES:
        raise DataError(f"has more than {MAX_VERTICES:,} vertices: {metadata.points:,}")
    if sum(metadata.count) > MAX_VALUES_PER_POINT:
        raise DataError(f"has more than {MAX_VALUES_PER_POINT:,} values for each point")
    return metadata


def _read_records(metadata: MetaData, body: bytes) -> np.ndarray:
    """Decode the bytes after the header into a structured array of shape (point,)."""
    from pypcd4 import Encoding, PointCloud

    dtype = metadata.build_dtype()
    if (byte_count := metadata.points * dtype.itemsize) > MAX_DATA_BYTES:
        raise DataError(f"its points take more than {MAX_DATA_BYTES >> 20} MiB: {byte_count:,} B")
    if not body or body.isspace():
        return np.empty(0, dtype)
    if metadata.data == Encoding.ASCII:  # pypcd4 accepts only single spaces as separators
        return np.loadtxt(io.BytesIO(body), dtype, ndmin=1, max_rows=metadata.points + 1)
    if metadata.data != Encoding.BINARY:
        _, decompressed_size = _COMPRESSED_SIZES.unpack_from(body)
        if decompressed_size != byte_count:
            raise DataError(
                f"its compressed data have {decompressed_size:,} bytes, not the"
                f" {byte_count:,} that its header implies"
            )
    file = io.BytesIO(metadata.compose_header().encode() + body)
    return PointCloud.from_fileobj(io.BufferedReader(file)).pc_data


def _unpack_colors(records: np.ndarray) -> np.ndarray | None:
    """Return uint8 RGB of shape (point, 3) from a 32-bit field `rgb` or `rgba`, or None."""
    name = next((name for name in records.dtype.names or () if name in ("rgb", "rgba")), None)
    if name is None or records.dtype[name].itemsize != 4:
        return None
    packed = np.ascontiguousarray(records[name])
    # A float normally has the bits of 0xAARRGGBB, but in some files it has that numeric value.
    with np.errstate(invalid="ignore"):
        if ((packed >= 0) & (packed < 2.0**32) & (packed == np.floor(packed))).all():
            packed = packed.astype(np.uint32)
    return packed.view(np.uint8).reshape(-1, 4)[:, 2::-1].copy()
