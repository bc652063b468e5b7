"""Classify by extension the files that may contain a recording which no reader supports."""

import re
from enum import IntEnum, auto

from face4d.io.file_names import IMAGE_SUFFIXES, LANDMARK_SUFFIXES, MESH_FORMATS


class FileCategory(IntEnum):
    """What a file contains, in decreasing order of evidence for a 3D recording."""

    FRAME = auto()
    """One mesh or point cloud."""
    SCENE = auto()
    """One mesh, or a complete animation."""
    CONTAINER = auto()
    """The streams of a depth camera, or a vertex cache."""
    ARCHIVE = auto()
    DEPTH = auto()
    """One image in a format that is usual for depth."""
    BINARY = auto()
    """An array, or data in an unknown format."""
    IMAGE = auto()
    VIDEO = auto()
    DOCUMENT = auto()
    """Text, a table, audio or a program, which is never a recording."""


TABLE_SUFFIXES = (".txt", ".csv", ".tsv")
"""Files in these formats are documents, unless they list the points of a cloud."""

_EXTENSIONS = {
    FileCategory.FRAME: " ".join(MESH_FORMATS)
    + " 3ds 3mf asc bnt ctm drc e57 las laz msh pts ptx splat spz tsb u3d vtk vtp vtu xyzn xyzrgb"
    + " zdf",
    FileCategory.SCENE: "abc blend c4d dae fbx ma max mb usd usda usdc usdz x3d x3db x3dv",
    FileCategory.CONTAINER: "4ds bag db3 klg mcap mcx mdd mkv oni pc2 r3d rrf sens svo svo2 vrs xed"
    + " xef",
    FileCategory.ARCHIVE: "7z bz2 gz iso lz4 rar tar tbz2 tgz txz xz zip zst",
    FileCategory.BINARY: "bin dat h5 hdf5 mat npy npz raw",
    FileCategory.DEPTH: "depth dpt exr pfm pgm",
    FileCategory.IMAGE: " ".join(IMAGE_SUFFIXES).replace(".", "")
    + " avif dds dng gif hdr heic jp2 jxl ktx2 pnm ppm tga webp",
    FileCategory.VIDEO: "avi flv h264 h265 hevc m2ts m4v mov mp4 mpeg mpg mts mxf ogv webm wmv",
    FileCategory.DOCUMENT: " ".join(LANDMARK_SUFFIXES).replace(".", "")
    + " bak cfg css csv dll doc docx eaf exe flac htm html ini ipynb js json ljson log m m4a md md5"
    + " meta mp3 mtl ods pdf pp pptx py pyc r sh so svg textgrid toml tsv txt wav xls xlsx xml yaml"
    + " yml ai ckpt db dmg dta eps key msi numbers odp odt onnx pages ppt psd pt pth rdata rds rtf"
    + " safetensors sav sqlite tflite whl",
}
_CATEGORY_BY_EXTENSION = {
    extension: category for category, text in _EXTENSIONS.items() for extension in text.split()
}
_SUFFIX = re.compile(
    rf"(\.({'|'.join(_CATEGORY_BY_EXTENSION)})(?=\.(gz|bz2|xz|zst|lz4|zip|7z)$))?\.(?!\d+$)[^.]+$",
    re.IGNORECASE,
)


def split_suffix(name: str) -> tuple[str, str]:
    """Split a file name before its extension, or before both if it is compressed.

    Parameters
    ----------
    name
        A file name.

    Returns
    -------
    stem : str
        The rest of the name.
    suffix : str
        The lowercase suffix, which is empty if there is none or it is a number.

    Examples
    --------
    >>> split_suffix("t0.04.PLY.zst"), split_suffix("take.1.zip"), split_suffix("take.001")
    (('t0.04', '.ply.zst'), ('take.1', '.zip'), ('take.001', ''))
    """
    match = _SUFFIX.search(name)
    return (name[: match.start()], match[0].lower()) if match else (name, "")


def classify_suffix(suffix: str) -> FileCategory:
    """Return the category of the files that have a suffix.

    Parameters
    ----------
    suffix
        A suffix from `split_suffix`.

    Returns
    -------
    FileCategory
        The category, which is `BINARY` for an unknown suffix.

    Examples
    --------
    >>> [classify_suffix(suffix).name for suffix in (".ply.xz", ".tar.gz", ".csv.gz", ".mov")]
    ['SCENE', 'ARCHIVE', 'DOCUMENT', 'VIDEO']
    """
    extension, _, compression = suffix.removeprefix(".").partition(".")
    category = _CATEGORY_BY_EXTENSION.get(extension, FileCategory.BINARY)
    if compression and category is FileCategory.FRAME and compression != "gz":
        return FileCategory.SCENE  # `smile.obj.zip` may contain all frames
    return category


def describe_unsupported_format(suffix: str) -> str:
    """Explain why files with a suffix are not read.

    Parameters
    ----------
    suffix
        A suffix from `split_suffix`.

    Returns
    -------
    str
        The reason.
    """
    category = classify_suffix(suffix)
    if category is FileCategory.VIDEO:
        return "2D video is not supported: a 3D surface or a depth image is required for each frame"
    if category is FileCategory.IMAGE:
        return f"these {suffix} images contain no readable depth, and 2D video is not supported"
    if category is FileCategory.ARCHIVE or suffix.count(".") > 1:
        return f"{suffix} files are not read: extract the contents first"
    if suffix in TABLE_SUFFIXES:
        return f"point clouds in {suffix} files are not read: rename them to .xyz"
    if suffix == ".mkv":
        return (
            "2D video is not supported, nor is a depth track in .mkv:"
            " export any depth frames as 16-bit PNG files"
        )
    if suffix == ".pc2":
        return "a vertex cache requires a directory with exactly one mesh for each cache"
    if suffix in (".npy", ".exr"):
        return f"the {suffix} data match none of the layouts that docs/recordings.md lists"
    return f"the format {suffix or 'without an extension'} is not supported"
