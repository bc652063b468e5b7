"""The problems of a cohort that its file names, sizes and headers reveal."""

import hashlib
from collections import defaultdict
from pathlib import Path

from face4d.dataset.annotations import read_annotations
from face4d.dataset.coding_files import find_coding_files, iter_table_files
from face4d.dataset.sequence import Sequence
from face4d.dsf.magnification import check_band
from face4d.io.recording import Recording
from face4d.io.sources.dispatch import open_source
from face4d.io.texture_problems import find_texture_problem
from face4d.project.project import Project
from face4d.utils.errors import DataError, SettingsError
from face4d.utils.filesystem import is_dir
from face4d.utils.timing import (
    MIN_PLAUSIBLE_SAMPLE_RATE,
    count_missing_frames,
    estimate_frame_step,
    resolve_fps,
)

CHECKSUM_BYTES = 1 << 20
"""Enough of a file to tell two scans apart."""

type OpenedSequences = list[tuple[Sequence, Recording]]


def open_recordings(project: Project) -> tuple[OpenedSequences, list[str]]:
    """Open every selected sequence.

    Parameters
    ----------
    project
        The run to diagnose.

    Returns
    -------
    opened : list
        Each sequence that would not be excluded, with its recording.
    problems : list of str
        The problems of all sequences, each starting with its id. Those of the sequences that would
        be excluded come first, one for each.
    """
    opened, exclusions, problems = [], [], []
    band = project.settings["magnify"]["band"]
    for sequence in project.sequences.values():
        try:
            recording = open_source(sequence.source, project.files.list_frames(sequence))
            sequence_problems = _find_recording_problems(recording, sequence.fps, band)
            if project.settings["skin"]["colour"] and not sequence.source.is_depth_camera:
                problem = find_texture_problem(recording, sample_count=1)
                sequence_problems += [f"texture not used: {problem}"] if problem else []
        except (DataError, SettingsError) as error:
            reason = str(error).removeprefix(f"{sequence.directory}: ")
            exclusions.append(f"{sequence.id}: {reason.removeprefix(f'{sequence.directory}/')}")
        else:
            opened.append((sequence, recording))
            problems += [f"{sequence.id}: {problem}" for problem in sequence_problems]
    return opened, exclusions + problems


def summarize_coding(project: Project, opened: OpenedSequences) -> tuple[str, list[str]]:
    """Count the coded frames, and check that they match their recordings.

    Parameters
    ----------
    project
        A run with the setting `coding`.
    opened
        The result of `open_recordings`.

    Returns
    -------
    summary : str
        The numbers of frames and of sequences, the frame offset, and one match as an example.
    problems : list of str
        A problem for each coding that does not fit its recording, and for each unused file.
    """
    codings = project.read_codings()
    frame_offset = project.settings["action_units"]["frame_offset"]
    example, problems = "", []
    for sequence, recording in opened:
        if not (coding := codings.get(sequence.id)):
            continue
        try:
            indices = coding.find_frame_indices(recording.numbers, frame_offset)
        except DataError as error:
            problems.append(f"{sequence.id}: its coding {error}")
            continue
        if not example and len(indices):
            row_index = (indices >= 0).argmax()
            example = (
                f" (row {coding.frames[row_index]} codes frame"
                f" {recording.numbers[indices[row_index]]} of {sequence.id})"
            )
    frame_count = sum(len(coding.frames) for coding in codings.values())
    summary = f"{frame_count:,} frames of {len(codings)} sequences, frame offset {frame_offset}"
    return summary + example, problems + find_unmatched_coding(project)


def find_unmatched_coding(project: Project) -> list[str]:
    """Find the coding files that match no sequence, which would leave that sequence uncoded.

    Parameters
    ----------
    project
        A run with the setting `coding`.

    Returns
    -------
    list of str
        A problem for each unused table in a directory that also has a used one.
    """
    directory = Path(project.settings["coding"])
    used_paths = set().union(*find_coding_files(directory, project.all_ids).values())
    used_directories = {path.parent for path in used_paths}
    return [
        f"{path.relative_to(directory)} is the coding of no sequence"
        for path in iter_table_files(directory)
        if path.parent in used_directories and path not in used_paths
    ]


def find_duplicate_recordings(opened: OpenedSequences) -> list[str]:
    """Find recordings that occur under two subjects, which would leak across folds.

    Parameters
    ----------
    opened
        The result of `open_recordings`.

    Returns
    -------
    list of str
        A problem for each duplicate.
    """
    by_file_sizes = defaultdict(list)
    for sequence, recording in opened:
        sizes = tuple(sorted(file.size for file in recording.listing.files))
        by_file_sizes[sizes].append((sequence, recording))
    by_checksum = defaultdict(list)
    for candidates in by_file_sizes.values():
        if len(candidates) > 1:
            for sequence, recording in candidates:
                by_checksum[_compute_sample_checksum(recording)].append(sequence)
    return [
        f"{original.id} and {duplicate.id} are the same recording under two subjects"
        for original, *duplicates in by_checksum.values()
        for duplicate in duplicates
        if duplicate.subject != original.subject
    ]


def summarize_annotations(project: Project, opened: OpenedSequences) -> tuple[str, list[str]]:
    """Count the annotated events, and check that they lie within their recordings.

    Parameters
    ----------
    project
        A run with the setting `annotations`.
    opened
        The result of `open_recordings`.

    Returns
    -------
    summary : str
        The numbers of events and of sequences.
    problems : list of str
        A problem for each sequence with an annotation outside its frames.
    """
    frame_numbers = {sequence.id: recording.numbers for sequence, recording in opened}
    annotations = read_annotations(
        Path(project.settings["annotations"]), frame_numbers, project.all_ids
    )
    problems = []
    for name, spans in annotations.items():
        first, last = frame_numbers[name][[0, -1]]
        if any(onset > last or offset < first for onset, offset in spans):
            problems.append(f"{name}: an annotation lies outside its frames, {first} to {last}")
    return f"{sum(map(len, annotations.values()))} events in {len(annotations)} sequences", problems


def _find_recording_problems(
    recording: Recording, fps: float | None, band: list[float]
) -> list[str]:
    """List a recording's gaps and unusable files. Raises if `band` does not suit its rate."""
    positions = recording.times if recording.has_timestamps else recording.numbers
    fps = fps and fps * recording.numbers_per_frame
    positions_per_second = 1 if recording.has_timestamps else resolve_fps(positions, fps)
    step = estimate_frame_step(positions)
    sample_rate = positions_per_second / step
    check_band(band, sample_rate if recording.has_timestamps else positions_per_second)

    problems = []
    if missing_count := count_missing_frames(positions):
        problems.append(f"{missing_count} frames are missing; the gaps keep their time")
    if len(recording) == 1:
        problems.append("has a single frame")
    elif sample_rate < MIN_PLAUSIBLE_SAMPLE_RATE and not recording.has_timestamps:
        problems.append(
            f"its numbers advance by {step}, which makes {sample_rate:.2g} files a second."
            " If they are milliseconds, give --fps 1000"
        )
    if ignored := recording.order.ignored_names:
        problems.append(
            f"{len(ignored)} files are named unlike the frames and left out: {ignored[0]}"
        )
    if unreadable := [
        file.name for file in recording.listing.files if file.problem or not file.size
    ]:
        problems.append(f"{len(unreadable)} files are empty or unreadable, such as {unreadable[0]}")
    return problems


def _compute_sample_checksum(recording: Recording) -> bytes:
    """Hash the middle of the middle file, or return the path if that cannot be read."""
    middle_index, path = len(recording) // 2, recording.path
    if recording.frames[middle_index].problem:
        return bytes(path)
    if is_dir(path):
        path /= recording.order.names[middle_index]
    with path.open("rb") as file:
        file.seek(max(0, (path.stat().st_size - CHECKSUM_BYTES) // 2))
        return hashlib.sha256(file.read(CHECKSUM_BYTES)).digest()
