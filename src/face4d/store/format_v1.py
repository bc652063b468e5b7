"""Compatibility with the results and models of release 0.1.0, whose store format is 1.

No other module knows how that format differs from the current one. What it lacks is supplied on
reading, and nothing is ever written in it.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from face4d.store import layout
from face4d.store.schema import LENGTH, ArraySpec
from face4d.store.text import read_json
from face4d.utils.errors import DataError, ErrorCode
from face4d.utils.filesystem import exists, iter_files, remove_path

VERSION = 1
IMPLICIT_LABELS = {
    "detector": ("face4d", "zhen2019", "zhen2019-magnified"),
    "region": ("brows", "eyes", "cheeks", "mouth"),
    "side": ("left", "right"),
    "channel": ("change", "trust", "neutral"),
    "selection": ("wv", "apex", "kfv", "mwv", "mapex", "mkfv"),
    "view": ("right", "front", "left"),
}
"""The fixed order along each labeled dimension. Format 1 has no coordinate arrays."""
REMOVED_ARRAY_SPECS = {
    "noise_floor": ArraySpec("region side", "f4", LENGTH, "rms_change of a motionless face"),
}
"""The arrays of format 1 only. Its keyframes.zarr has this one and the regional measures."""
RECORD_DEFAULTS = {"intervals": (), "visit": "", "group": "", "affected_side": "", "lost_frames": 0}
"""The fields that the records of a format 1 sequence list lack."""


def upgrade_attributes(store_name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return a store's attributes with a complete `made_from`.

    Format 1 records the digest of the DSF store as `source`, and omits it from `made_from`.

    Parameters
    ----------
    store_name
        The name of the store's directory, such as `keyframes.zarr`.
    attributes
        The attributes as stored, in any format.

    Returns
    -------
    dict
        The attributes in the current format. `format_version` keeps its stored value.
    """
    if attributes["format_version"] > VERSION:
        return attributes
    input_digests = attributes.get("made_from", {})
    if store_name != (dsf_name := Path(layout.DSF).name):
        input_digests = input_digests | {dsf_name: attributes["source"]}
    return attributes | {"made_from": input_digests}


def upgrade_records(sequence_list: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the records of a sequence list with all current fields.

    Parameters
    ----------
    sequence_list
        The parsed `cohort.json`, in any format.

    Returns
    -------
    list of dict
        One record per sequence.
    """
    if sequence_list["format_version"] > VERSION:
        return sequence_list["sequences"]
    return [RECORD_DEFAULTS | record for record in sequence_list["sequences"]]


def upgrade_manifest(manifest: dict[str, Any]) -> None:
    """Add the entries that the manifest of a 0.1.0 model lacks, in place.

    Such a model has no action unit regressor, and its TOP-landmarks are points of the radial
    curves. Entries that are present keep their values.

    Parameters
    ----------
    manifest
        The parsed `model.json`, of any release.
    """
    manifest.setdefault("reads_units", False)
    manifest.get("settings", {}).get("deep", {}).setdefault("points", "curves")


def get_implicit_labels(attributes: dict[str, Any], dimension: str) -> list[str] | None:
    """Return the labels of a dimension in a store without coordinate arrays.

    Parameters
    ----------
    attributes
        The store's attributes.
    dimension
        The name of a labeled dimension.

    Returns
    -------
    list of str or None
        The labels in storage order, or None if the store's format has coordinate arrays.
    """
    return list(IMPLICIT_LABELS[dimension]) if attributes["format_version"] == VERSION else None


def check_skin_features(store_path: Path, attributes: dict[str, Any]) -> None:
    """Check that a features store has `skin_change` and `eye_change`.

    Parameters
    ----------
    store_path
        The path of the store, for the message.
    attributes
        The store's attributes.

    Raises
    ------
    DataError
        If the store has format 1, which predates skin tracking.
    """
    if attributes["format_version"] == VERSION:
        raise DataError(
            f"{store_path} has format {VERSION}, from before the skin was tracked:"
            " run the workflow on its scans again",
            code=ErrorCode.INVALID_STORE,
        )


def has_predictions(results_directory: Path, list_name: str = layout.COHORT) -> bool:
    """Return whether a results directory was written by `face4d predict`.

    A format 1 sequence list does not record this, so the table of predictions decides there.

    Parameters
    ----------
    results_directory
        A results directory in any format.
    list_name
        The relative path of the sequence list to read, which must exist: `layout.COHORT` or
        `layout.SEQUENCE_LIST`.

    Returns
    -------
    bool
        True for predictions, and False for the results of `face4d run`.
    """
    sequence_list = read_json(results_directory / list_name)
    if "for_prediction" in sequence_list:
        return sequence_list["for_prediction"]
    return exists(results_directory / layout.EVENT_PREDICTIONS)


@cache
def list_generated_files(results_directory: Path) -> frozenset[Path]:
    """Return the files that release 0.1.0 generated in a results directory.

    Its provenance record is a `.digest` file per job. That is a JSON list of the job's digest,
    followed by the paths of its outputs and of the files inside them.

    Parameters
    ----------
    results_directory
        A results directory in any format.

    Returns
    -------
    frozenset of Path
        The paths, which start with `results_directory`. They need not exist.
    """
    paths = iter_files(results_directory / layout.PROVENANCE)
    records = (json.loads(path.read_bytes() or "[]") for path in paths if path.suffix == ".digest")
    return frozenset(results_directory / name for record in records for name in record[1:])


def get_record_path(output: Path, results_directory: Path) -> Path:
    """Return the path that the provenance record of release 0.1.0 would have.

    Parameters
    ----------
    output
        The path of a job's first output.
    results_directory
        The directory that contains it.

    Returns
    -------
    Path
        A path that need not exist.
    """
    relative_path = output.relative_to(results_directory)
    return results_directory / layout.PROVENANCE / f"{relative_path}.digest"


def may_contain_exports(results_directory: Path) -> bool:
    """Return whether release 0.1.0, whose exports have no record, wrote `results_directory`."""
    return bool(list_generated_files(results_directory))


def may_contain_user_edits(output: Path) -> bool:
    """Return whether a format 1 output must be archived as a precaution before it is replaced.

    The provenance records of format 1 have no checksums, so a user's edit to a page or to its
    assets cannot be detected.

    Parameters
    ----------
    output
        The path of an output that has no provenance record in the current format.

    Returns
    -------
    bool
        True for a sequence page and for the assets directory.
    """
    return output.name in (layout.ASSETS, Path(layout.PAGE).name)


def remove_staging_file(output: Path) -> None:
    """Remove the staging file or directory that a killed run of release 0.1.0 left.

    Parameters
    ----------
    output
        The path of the output. Its staging name was `.partial.NAME`, without a random token.
    """
    remove_path(output.with_name(f".partial.{output.name}"))
