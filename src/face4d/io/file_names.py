"""Infer formats and labels from file names, without opening the files."""

import re
from collections.abc import Iterable

MESH_FORMATS = {
    "wrl": "wrl", "wrz": "wrl", "vrml": "wrl", "obj": "obj", "ply": "ply",
    "glb": "glb", "gltf": "gltf", "off": "off", "stl": "stl", "pcd": "pcd", "xyz": "xyz",
}  # fmt: skip
"""Format by extension, in order of preference for a directory that contains several formats."""
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
TEXTURE_SUFFIXES = (
    *IMAGE_SUFFIXES, ".tga", ".webp", ".avif", ".dds", ".gif", ".ppm", ".pgm", ".rgb", ".sgi",
    ".mtl",
)  # fmt: skip
"""The images and material libraries that a mesh may reference."""
LANDMARK_SUFFIXES = (".bnd", ".bndplus", ".landmark")

_GENERIC_NAME = re.compile(
    r"[\W\d_]*(take|rep|repeat|trial|run|rec|record|recording|scan|capture|video|face|mesh|anim"
    r"|animation|vertices|depths?|sequence|export|output|data|[a-z](?!\d))?[\W\d_]*",
    re.IGNORECASE,
)


def extract_label(file_stem: str, directory_names: Iterable[str]) -> str | None:
    """Extract the label from the name of a single-file recording.

    Parameters
    ----------
    file_stem
        The file name without its extension.
    directory_names
        The names of the parent directories, which are removed from `file_stem`.

    Returns
    -------
    str or None
        The rest of the name, or None if that is only a counter, a date or a generic word.

    Examples
    --------
    >>> [extract_label(name, ["P7"]) for name in ("p7_smile", "T1", "take_2", "2020-10-28", "P7_a")]
    ['smile', 'T1', None, None, None]
    """
    label = file_stem
    for name in directory_names:
        label = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "", label, flags=re.IGNORECASE)
    return None if _GENERIC_NAME.fullmatch(label) else label.strip(" _-.")


def get_mesh_format(name: str) -> str | None:
    """Return the mesh format that the extension of a file indicates.

    Parameters
    ----------
    name
        A file name. Letter case and a trailing `.gz` are ignored.

    Returns
    -------
    str or None
        A value of `MESH_FORMATS`, or None for a hidden file or any other extension.

    Examples
    --------
    >>> get_mesh_format("000.WRL"), get_mesh_format("a.obj.gz"), get_mesh_format("._000.obj")
    ('wrl', 'obj', None)
    """
    stem, _, extension = name.lower().removesuffix(".gz").rpartition(".")
    return MESH_FORMATS.get(extension) if stem and stem[0] != "." else None


def select_majority_format(names: Iterable[str]) -> list[str]:
    """Select the mesh files of the most frequent format. The order of `MESH_FORMATS` breaks ties.

    Parameters
    ----------
    names
        File names.

    Returns
    -------
    list of str
        The names of one format, in their original order.

    Examples
    --------
    >>> select_majority_format(["1.ply", "2.ply", "template.obj"])
    ['1.ply', '2.ply']
    """
    names_by_format: dict[str | None, list[str]] = {key: [] for key in MESH_FORMATS.values()}
    for name in names:
        names_by_format.setdefault(get_mesh_format(name), []).append(name)
    return max(names_by_format.values(), key=len)


def get_stem(name: str) -> str:
    """Return a file name without its extension and without a trailing `.gz`.

    Parameters
    ----------
    name
        A file name that has an extension.

    Returns
    -------
    str
        The stem, which may contain dots.

    Examples
    --------
    >>> get_stem("t0.04.ply.gz")
    't0.04'
    """
    return (name[:-3] if name.lower().endswith(".gz") else name).rpartition(".")[0]
