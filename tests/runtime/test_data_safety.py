"""A run never modifies a user file, loses a valid result, or presents a stale one as current."""

import shutil

import pytest
from support.workflow import (
    COARSE,
    SNAKEMAKE,
    read_result_bytes,
    read_table,
    run_command,
    run_workflow,
    write_cohort,
)

import face4d

USER_CONTENT = "user content"


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory):
    """Return a directory with `scans`, their `sheet.csv`, and their results in `out`."""
    directory = tmp_path_factory.mktemp("completed_run")
    scans = write_cohort(directory / "scans", count=24)
    sequence_ids = [str(path.relative_to(scans)) for path in sorted(scans.glob("*/*"))]
    (directory / "sheet.csv").write_text("\n".join(["sequence", *sequence_ids]))
    run_workflow(scans, directory / "out", *COARSE)
    return directory


@pytest.fixture
def directories(completed_run, tmp_path):
    """Return the scans, and a copy of their results."""
    return completed_run / "scans", shutil.copytree(completed_run / "out", tmp_path / "out")


def write_user_files(directory, *names):
    paths = [directory / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(USER_CONTENT)
    return paths


def read_public_files(results):
    paths = (path for path in results.rglob("*") if path.is_file())
    return {
        name: path.read_bytes()
        for path in paths
        if not (name := str(path.relative_to(results))).startswith((".", "logs"))
    }


@pytest.mark.parametrize("name", ["model/thesis.blend", "metrics.csv", "logs/model.log"])
def test_run_refuses_to_replace_a_user_file_even_after_a_dry_run(name, completed_run, tmp_path):
    scans = completed_run / "scans"
    [user_file] = write_user_files(tmp_path, name)
    assert "would be refused" in run_workflow(scans, tmp_path, "-n", *COARSE)
    assert "would replace" in run_workflow(scans, tmp_path, *COARSE, succeeds=False)
    assert user_file.read_text() == USER_CONTENT and not (tmp_path / "sequences").exists()


def test_run_and_export_preserve_user_files_inside_outputs(directories):
    scans, results = directories
    run_command("export", results, "F001/Happy", "--format", "ply")
    user_files = write_user_files(
        results,
        "model/thesis.blend",
        "assets/custom/logo.png",
        "sequences/F001/Happy/dsf.zarr/notes.txt",
        "sequences/F001/Happy/dsf.zarr/dsf/plot.png",
        "exports/F001_Happy_ply/scene.blend",
        "exports/F001_Happy.glb",
    )
    run_workflow(scans, results, "--forceall", *COARSE)
    exported_frame = results / "exports/F001_Happy_ply/00020.ply"
    original_bytes = exported_frame.read_bytes()
    run_command("export", results, "F001/Happy", "--format", "ply", "--gain", 2)
    assert exported_frame.read_bytes() != original_bytes
    assert "would replace" in run_command("export", results, "F001/Happy", succeeds=False)
    run_workflow(scans, results, "--delete-all-output", *COARSE, succeeds=False)
    assert [path.read_text() for path in user_files] == [USER_CONTENT] * len(user_files)
    assert not (results / "previous").exists()


def test_run_treats_an_edited_table_as_a_user_file(directories):
    scans, results = directories
    [edited_table] = write_user_files(results, "metrics.csv")
    output = run_workflow(scans, results, *COARSE, "classifiers.face4d.ridge=3", succeeds=False)
    assert f"would replace {edited_table}" in output
    run_workflow(scans, results, "--until", "deformation", *COARSE, "labels.Happy=Glad")
    assert edited_table.read_text() == USER_CONTENT and not (results / "report.html").exists()


def test_run_that_cannot_train_leaves_trained_results_unchanged(directories):
    scans, results = directories
    original_files = read_public_files(results)
    for scans_path, settings in [(scans, ["select.subjects=F001"]), (scans / "F001", [])]:
        output = run_workflow(scans_path, results, *COARSE, *settings, succeeds=False)
        assert "contains a trained model" in output
    single_subject = ["--until", "evaluate", *COARSE, "select.subjects=F001"]
    assert "contains metrics" in run_workflow(scans, results, *single_subject, succeeds=False)
    output = run_workflow(scans, results, "--touch", *COARSE, "magnify.gain=3", succeeds=False)
    assert "--touch" in output
    output = run_command("predict", results / "model", scans, "--results", results, succeeds=False)
    assert "predict into another" in output
    assert read_public_files(results) == original_files


def test_run_on_a_smaller_cohort_archives_the_old_results(directories):
    scans, results = directories
    original_files = read_public_files(results)
    output = run_workflow(scans, results, "--until", "keyframes", *COARSE, "select.subjects=F001")
    [archive] = (results / "previous").iterdir()
    assert f"Earlier results are kept in {archive}" in output
    assert "From an earlier run, on other scans or settings: model" in output
    assert (
        f"not in this run: F002, F003\nTo delete them: face4d purge {results} --subject" in output
    )
    for name in ("metrics.csv", "events.csv", "report.html"):
        assert (archive / name).read_bytes() == original_files[name]
    assert not (results / "metrics.csv").exists() and len(read_table(results, "sequences")) == 2
    assert (results / "model/member0.npz").read_bytes() == original_files["model/member0.npz"]
    assert "no current metrics" in run_command("export", results, succeeds=False)


@pytest.mark.slow
def test_run_that_excludes_every_sequence_keeps_stores_and_model(directories):
    scans, results = directories
    original_files = read_public_files(results)
    output = run_workflow(scans, results, "--unit", "m", *COARSE, succeeds=False)
    assert "contains a trained model" in output and "6 sequences were excluded" in output
    [archive] = (results / "previous").iterdir()
    remaining_files = read_public_files(results) | read_public_files(archive)
    expected_names = [
        name for name in original_files if name.startswith("model") or "dsf.zarr/dsf/c" in name
    ]
    assert expected_names
    assert all(remaining_files[name] == original_files[name] for name in expected_names)
    assert (results / "model/member0.npz").exists()


@pytest.mark.slow
def test_failed_job_keeps_its_old_output_and_runs_again(directories, tmp_path):
    scans, results = directories
    original_bytes = (results / "key_frame_scores.csv").read_bytes()
    (annotations := tmp_path / "annotations.csv").write_text("sequence,onset,offset\nunknown,1,2\n")
    arguments = ["--until", "keyframes", "--annotations", annotations, *COARSE]
    for _ in range(2):
        output = run_workflow(scans, results, *arguments, succeeds=False)
        assert "no sequence named 'unknown'" in output
        assert (results / "key_frame_scores.csv").read_bytes() == original_bytes
        assert "key_frame_scores.csv" in (results / "UNFINISHED.txt").read_text()
    run_workflow(scans, results, *COARSE)
    assert not (results / "UNFINISHED.txt").exists()


@pytest.mark.slow
def test_snakemake_until_leaves_no_stale_result(completed_run, directories):
    scans, results = directories
    settings = ["methods=[face4d]", "curves={curves: 16, points: 12}", "magnify={gain: 3}"]
    arguments = ["-j", 2, "--until", "magnify", "--config", f"scans={scans}", f"results={results}"]
    output = run_command(*arguments, *settings, program=SNAKEMAKE, cwd=results.parent)
    assert "Accuracy" not in output and not (results / "report.html").exists()
    model = completed_run / "out/model"
    output = run_command("predict", model, scans, "--results", results, succeeds=False)
    assert "predict into another" in output


@pytest.mark.slow
def test_run_fails_if_scans_are_unmounted(completed_run, directories, tmp_path):
    scans, results = directories
    original_files = read_public_files(results)
    sheet_arguments = ["--sheet", completed_run / "sheet.csv", *COARSE]
    (mount_point := tmp_path / "mount").mkdir()
    for directory in (results, tmp_path / "new"):
        assert "mounted?" in run_workflow(mount_point, directory, *sheet_arguments, succeeds=False)

    moved_subject = (scans / "F002").rename(tmp_path / "F002")
    (scans / "F002").symlink_to(tmp_path / "unmounted")
    try:
        for arguments in (sheet_arguments, COARSE):
            assert "F002" in run_workflow(scans, results, *arguments, succeeds=False)
        assert read_public_files(results) == original_files
        run_workflow(scans, results, "--until", "deformation", *COARSE, "select.exclude=F002")
        assert len(face4d.load(results).sequences) == 4
    finally:
        (scans / "F002").unlink()
        moved_subject.rename(scans / "F002")
    run_workflow(scans, results, *COARSE)
    assert read_result_bytes(results) == read_result_bytes(completed_run / "out")
