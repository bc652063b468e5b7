"""Read and update the attributes of a store.

A run reads the attributes of thousands of stores at start-up, so this module parses the metadata
file directly and does not import Zarr.
"""

import json
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from face4d.networks.manifest import WEIGHTS_FILES
from face4d.store import format_v1
from face4d.store.schema import FORMAT_VERSION
from face4d.utils.errors import StoreError

METADATA_FILE = "zarr.json"
"""The metadata document of a Zarr version 3 group."""
RECORDED_LIBRARIES = (
    "face4d", "numpy", "scipy", "numba", "zarr", "dask", "scikit-learn", "hmmlearn", "snakemake",
    "opencv-python-headless",
)  # fmt: skip
"""The distributions whose versions the stores, the models and the report record."""


def read_raw_attributes(store_path: Path) -> dict[str, Any]:
    """Read a store's attributes without validating or upgrading them.

    Parameters
    ----------
    store_path
        The directory of the store.

    Returns
    -------
    dict
        The attributes, or an empty dictionary if the store is missing or incomplete.
    """
    try:
        return json.loads((store_path / METADATA_FILE).read_bytes())["attributes"]
    except FileNotFoundError, NotADirectoryError, ValueError, KeyError:
        return {}


def read_attributes(store_path: Path) -> dict[str, Any]:
    """Read a store's attributes, upgraded to the current format.

    Parameters
    ----------
    store_path
        The directory of the store.

    Returns
    -------
    dict
        The attributes. `format_version` keeps its stored value.

    Raises
    ------
    StoreError
        If the store is missing or incomplete, or has an unknown format.
    """
    if not (attrs := read_raw_attributes(store_path)):
        raise StoreError(f"{store_path} is missing or incomplete: run the whole workflow")
    if (format_version := attrs.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise StoreError(
            f"{store_path} has format {format_version}, but this release reads formats 1 to"
            f" {FORMAT_VERSION}: upgrade face4d"
        )
    return format_v1.upgrade_attributes(store_path.name, attrs)


def update_attributes(store_path: Path, **attrs: Any) -> None:
    """Add or replace attributes of a staged store. The update is not atomic.

    Parameters
    ----------
    store_path
        The directory of the store.
    **attrs
        Values that are serializable as JSON.
    """
    metadata = json.loads((store_path / METADATA_FILE).read_bytes())
    metadata["attributes"] |= attrs
    (store_path / METADATA_FILE).write_text(json.dumps(metadata, indent=2), "ascii")


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of `RECORDED_LIBRARIES` and Python, and the weights' digests, by name."""
    versions = {name: version(name) for name in RECORDED_LIBRARIES}
    digests = {file.name: f"sha256:{file.sha256}" for file in WEIGHTS_FILES}
    return versions | {"python": platform.python_version()} | digests
