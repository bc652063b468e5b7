"""Verification, bundling and provenance of the weights."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.workflow import ROOT

from face4d import SettingsError
from face4d.networks import manifest
from face4d.networks.inference import run_network
from face4d.runtime.fingerprints import PACKAGE_DIRECTORY, ImportGraph
from face4d.store.attributes import get_library_versions


@pytest.fixture
def weights_directory(tmp_path, monkeypatch):
    directory = manifest.get_weights_directory().copy(tmp_path / "weights")
    monkeypatch.setenv(manifest.DIRECTORY_VARIABLE, str(directory))
    return directory


def run_in_new_thread():
    """Run a network in a thread that has not loaded it yet."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run_network, manifest.IRIS, np.zeros((64, 64, 3))).result()


def test_weights_are_read_from_named_directory(weights_directory):
    assert [len(output) for output in run_in_new_thread()] == [71 * 3, 5 * 3]


def test_missing_and_altered_weights_are_refused(weights_directory):
    (weights_directory / manifest.FACE_MESH.name).unlink()
    with (weights_directory / manifest.IRIS.name).open("ab") as file:
        file.write(b"\0")
    message = "face_landmark.tflite is missing, iris_landmark.tflite does not have the SHA-256"
    with pytest.raises(SettingsError, match=re.escape(message)):
        run_in_new_thread()


def test_versions_record_digest_of_each_network():
    for file in manifest.WEIGHTS_FILES:
        assert get_library_versions()[file.name] == f"sha256:{file.sha256}"


def test_step_fingerprints_cover_digests():
    graph = ImportGraph(PACKAGE_DIRECTORY)
    for step in ("dsf", "skin"):
        assert manifest.__name__ in graph.find_dependencies(f"face4d.steps.{step}")


def test_build_bundles_named_directory_only_if_valid(weights_directory, tmp_path):
    source = tmp_path / "source"
    (source / "src/face4d/networks").mkdir(parents=True)
    names = "pyproject.toml hatch_build.py README.md Snakefile workflow config profiles"
    for name in [*names.split(), "src/face4d/networks/manifest.py"]:
        (ROOT / name).copy(source / name)
    command = [Path(sys.executable).with_name("uv"), "build", "--wheel", source]

    misplaced_path = (weights_directory / manifest.IRIS.name).move_into(tmp_path)
    failure = subprocess.run(command, capture_output=True, text=True)
    assert failure.returncode
    assert "iris_landmark.tflite is missing" in failure.stderr

    misplaced_path.move_into(weights_directory)
    subprocess.run(command, capture_output=True, check=True)
    [wheel] = source.glob("dist/*.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    assert manifest.describe_invalid_files(tmp_path / "site/face4d/networks/weights") is None
