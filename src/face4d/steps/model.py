"""Rule `model`: train one method on all labeled samples, calibrate it, and save it."""

import shutil
from pathlib import Path
from typing import Any

from face4d.recognition.experiment import split_by_subject
from face4d.recognition.manifest import ACTION_UNIT_REGRESSOR_FILE, check_model_replaceable
from face4d.recognition.registry import EnsembleMember
from face4d.recognition.serialization import save_model
from face4d.recognition.splits import CALIBRATION_FOLDS
from face4d.recognition.training import train_model
from face4d.store import layout
from face4d.store.attributes import get_library_versions
from face4d.store.results import Results, load_from_sequence_list


def run_step(
    output_directory: Path,
    sequence_list: Path,
    features: list[Path],
    method: str,
    members: list[tuple[dict[str, Any], float]],
    settings: dict[str, Any],
    has_sheet: bool,
    threads: int,
    regressor_file: Path | None = None,
) -> None:
    """Save a trained model, or a manifest with the reason why none can be trained.

    Parameters
    ----------
    output_directory
        The output directory.
    sequence_list
        The run's sequence list.
    features
        The feature stores of the labeled sequences.
    method
        The name of the method.
    members
        The fields of each `EnsembleMember`, and its weight.
    settings
        The settings that prediction must reproduce.
    has_sheet
        Whether a sample sheet lists the sequences.
    threads
        Number of threads of a deep estimator.
    regressor_file
        The file of a trained action unit regressor, which is copied into the model.
    """
    results = load_from_sequence_list(sequence_list, features)
    experiment = split_by_subject(results, CALIBRATION_FOLDS, {}, seed=0)
    has_regressor = regressor_file is not None
    metadata = {
        "method": method,
        "settings": settings,
        "versions": get_library_versions(),
        "synthetic": results.synthetic,
        "sequences": len(experiment.samples),
        "reads_units": has_regressor,
        "has_sheet": has_sheet,
    }
    if experiment.reason:
        cause = _describe_exclusions(results) if results.excluded else experiment.reason
        check_model_replaceable(results.directory / layout.MODEL, cause, has_regressor)
        model = None
        metadata["unavailable"] = experiment.reason
    else:
        ensemble = [(EnsembleMember(**member), weight) for member, weight in members]
        model = train_model(ensemble, experiment, results, threads)
    save_model(output_directory, model, metadata)
    if regressor_file:
        shutil.copyfile(regressor_file, output_directory / ACTION_UNIT_REGRESSOR_FILE)


def _describe_exclusions(results: Results) -> str:
    """Return the number of excluded sequences, with the first as an example."""
    first, count = results.excluded[0], len(results.excluded)
    return f"{count} sequences were excluded, such as {first['sequence']} ({first['excluded']})"
