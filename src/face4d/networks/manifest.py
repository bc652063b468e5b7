"""The source, digests and location of the networks' weights, which are Google's (Apache-2.0).

The build hook runs this file too, so it imports only the standard library.
"""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple


class WeightsFile(NamedTuple):
    """One network's TensorFlow Lite file."""

    member: str
    """The path in the publisher's wheel."""
    sha256: str
    """The hexadecimal digest of the contents."""

    @property
    def name(self) -> str:
        """The file name in a directory of weights."""
        return self.member.rpartition("/")[2]


REQUIREMENT = "mediapipe==0.10.21"
"""Google's last release whose wheel contains the weights. It is unpacked, never installed."""
LICENSE_MEMBER = "mediapipe-0.10.21.dist-info/LICENSE"
BUNDLED_DIRECTORY = Path(__file__).resolve().with_name("weights")
DIRECTORY_VARIABLE = "FACE4D_WEIGHTS"
"""The environment variable that names another directory, for the build and for every process."""

FACE_DETECTOR = WeightsFile(
    "mediapipe/modules/face_detection/face_detection_short_range.tflite",
    "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
)
FACE_MESH = WeightsFile(
    "mediapipe/modules/face_landmark/face_landmark.tflite",
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
)
IRIS = WeightsFile(
    "mediapipe/modules/iris_landmark/iris_landmark.tflite",
    "d1744d2a09c25f501d39eba4faff47e53ecca8852c5ce19bce8eeac39357521f",
)
WEIGHTS_FILES = (FACE_DETECTOR, FACE_MESH, IRIS)


def get_weights_directory() -> Path:
    """Return the directory that `DIRECTORY_VARIABLE` names, or else the bundled one."""
    return Path(os.getenv(DIRECTORY_VARIABLE) or BUNDLED_DIRECTORY).expanduser().resolve()


def describe_invalid_files(directory: Path) -> str | None:
    """Verify the digest of every file in a directory of weights.

    Parameters
    ----------
    directory
        The directory.

    Returns
    -------
    str or None
        An error message, or None if all files are present and valid.
    """
    problems = []
    for file in WEIGHTS_FILES:
        try:
            contents = (directory / file.name).read_bytes()
        except FileNotFoundError, NotADirectoryError:
            problems.append(f"{file.name} is missing")
            continue
        if hashlib.sha256(contents).hexdigest() != file.sha256:
            problems.append(f"{file.name} does not have the SHA-256 digest {file.sha256}")
    if not problems:
        return None
    return (
        f"the network weights in {directory} are unusable: {', '.join(problems)}. Installing face4d"
        f" bundles those of {REQUIREMENT}, and {DIRECTORY_VARIABLE} may give the absolute path"
        " of a directory of copies."
    )
