"""Infer from the words of a path whether it belongs to a recording, or to none."""

import re
from collections.abc import Iterable
from string import digits

from face4d.io.file_names import MESH_FORMATS

STREAM_WORDS = frozenset(
    """
    cam camera color colour rgb bgr gray ir infrared amplitude confidence conf mask masks normal
    normals texture textures tex albedo diffuse material materials uv landmark landmarks audio
    disp displacement bump meta metadata
    """.split()  # noqa: SIM905
)
"""Names of one stream of a recording. They may end in the number of a sensor, as in `cam2`."""
FORMAT_WORDS = frozenset(MESH_FORMATS) | frozenset(
    """
    2d 3d 4d depth depths depthmap depthmaps map maps frame frames mesh meshes cloud clouds point
    points pointcloud pointclouds image images img dsc video videos preview render renders raw
    aligned filtered registered original originals output export capture recording archive archives
    zip zips abc fbx usd drc jpg jpeg png tif tiff exr npy mp4 mkv
    """.split()  # noqa: SIM905
)
"""Names of a representation of a recording. With a number, as in `capture2`, they identify one."""
NON_RECORDING_WORDS = frozenset(
    """
    tutorial instructions stimuli stimulus calib calibration template templates rig software src
    installer venv
    """.split()  # noqa: SIM905
)
"""Names of what is no recording, even in a 3D format."""
AUXILIARY_WORDS = NON_RECORDING_WORDS | frozenset(
    """
    doc docs documentation manual consent paper fig figure figures plot plots logo logos icon icons
    photo photos screenshot screenshots thumb thumbnail thumbnails assets code scripts tools setup
    results reports logs features weights model models
    """.split()  # noqa: SIM905
)
"""Names of what usually accompanies a data set. Exporters also give some of them to 3D data."""

_WORD = re.compile(r"[^\W_]+")

type PathSignature = tuple[str, ...]
"""The words of a path that identify a recording, whatever its stream or format."""


def split_words(names: Iterable[str]) -> list[str]:
    """Split the components of a path into words.

    Parameters
    ----------
    names
        Directory names and file stems.

    Returns
    -------
    list of str
        The case-folded runs of letters and digits.
    """
    return _WORD.findall("/".join(names).casefold())


def compute_signature(names: Iterable[str]) -> PathSignature:
    """Reduce a path to the words that identify a recording.

    Parameters
    ----------
    names
        Directory names and file stems.

    Returns
    -------
    tuple of str
        The words that are in neither `STREAM_WORDS` nor `FORMAT_WORDS`.

    Examples
    --------
    >>> compute_signature(["videos", "P1_Smile_cam2"]), compute_signature(["P1", "smile", "depth"])
    (('p1', 'smile'), ('p1', 'smile'))
    """
    return tuple(
        word
        for word in split_words(names)
        if word not in FORMAT_WORDS and word.rstrip(digits) not in STREAM_WORDS
    )


def is_auxiliary_path(names: Iterable[str], is_3d_data: bool = False) -> bool:
    """Return whether a path names documents, software or results.

    Parameters
    ----------
    names
        Directory names and file stems.
    is_3d_data
        Whether the path is known to contain 3D data. Then only `NON_RECORDING_WORDS` count.

    Returns
    -------
    bool
        True if any word is in `AUXILIARY_WORDS`, or names a viewer.

    Examples
    --------
    >>> is_auxiliary_path(["BU_WrlViewer_V2"]), is_auxiliary_path(["P1", "followup"])
    (True, False)
    """
    known_words = NON_RECORDING_WORDS if is_3d_data else AUXILIARY_WORDS
    return any(
        word.rstrip(digits) in known_words or "viewer" in word for word in split_words(names)
    )
