"""The lifecycle of a workflow run, and the Snakefile's interface to the runtime.

A run locks the results directory, checks Snakemake's plan against the provenance records,
dispatches each job to a worker, and finally archives the results that have become stale.
"""

import logging
import math
import os
import shutil
import signal
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from face4d.runtime.jobs import Job
from face4d.runtime.lock import acquire_lock, generate_run_id
from face4d.runtime.outputs import (
    archive_stale_results,
    find_stale_results,
    remove_unfinished_marker,
    write_unfinished_marker,
)
from face4d.runtime.ownership import (
    SNAKEMAKE_TIMESTAMP_FILE,
    OutputConflictError,
    check_log_replaceable,
    find_user_files,
)
from face4d.runtime.provenance import ProvenanceIndex, find_rerun_reason
from face4d.runtime.snakemake_patches import ExecutionMode, install_dag_hooks
from face4d.runtime.subject_history import describe_absent_subjects, record_subjects
from face4d.runtime.worker_pool import WorkerPool
from face4d.store import layout
from face4d.utils.errors import Face4dError, format_error
from face4d.utils.filesystem import exists

RUN_ID_VARIABLE = "FACE4D_RUN"
"""The environment variable that passes the run ID to cluster jobs."""
FINGERPRINT_PARAMS = ("code", "contents")
"""The params that only trigger reruns, and are not passed to the step."""
MAX_THREADS_PER_JOB = 8
"""More threads hardly speed up one sequence, because they contend for the GIL."""

_cli_logger = logging.getLogger("face4d")
_snakemake_logger = logging.getLogger("snakemake.logging")


class WorkflowRun:
    """One invocation of the workflow. Creating it installs the hooks into Snakemake.

    Parameters
    ----------
    workflow
        The Snakefile's `workflow` object.
    results_directory
        The absolute path to which the rules' paths are relative.
    check_preconditions
        Called with the names of the rules that will run. It may raise a `Face4dError` to abort
        the run before its first job.
    subjects
        The subject of each of the run's sequences, by sequence ID.
    """

    def __init__(
        self,
        workflow: Any,
        results_directory: Path,
        check_preconditions: Callable[[Collection[str]], None],
        subjects: dict[str, str],
    ) -> None:
        self._workflow = workflow
        self._mode = ExecutionMode(workflow)
        self._results_directory = results_directory
        self._check_preconditions = check_preconditions
        self._subjects = subjects
        if self._mode.is_main_process:
            os.environ[RUN_ID_VARIABLE] = generate_run_id()
        self._run_id = os.environ[RUN_ID_VARIABLE]
        self._worker_pool = WorkerPool()
        self._provenance = ProvenanceIndex(results_directory)
        self._planned_outputs: set[Path] = set()
        self._job_counts = Counter[str]()
        install_dag_hooks(
            before_planning=self._acquire_lock,
            find_rerun_reason=partial(find_rerun_reason, index=self._provenance),
            after_planning=self._check_plan,
            before_deletion=self._check_deletable,
        )

    def execute_step(
        self, rule: str, inputs: Any, outputs: Any, params: Any, logs: Any, **arguments: Any
    ) -> None:
        """Call `face4d.steps.RULE.run_step` in a worker, and wait for it.

        The step's keyword arguments are the rule's named inputs and outputs as absolute paths,
        its params except `FINGERPRINT_PARAMS`, and `arguments`.

        Parameters
        ----------
        rule, inputs, outputs, params, logs
            The `rule`, `input`, `output`, `params` and `log` variables of a `run:` block.
        **arguments
            Further picklable arguments. Unlike params, they do not trigger reruns.

        Raises
        ------
        WorkflowError
            If the job fails.
        """
        step_params = {
            name: value for name, value in params.items() if name not in FINGERPRINT_PARAMS
        }
        job = Job(
            rule=rule,
            arguments=self._resolve_named_paths(inputs) | step_params | arguments,
            inputs=[self._results_directory / name for name in inputs],
            outputs=self._resolve_named_paths(outputs),
            params=dict(params.items()),
            log_path=self._results_directory / logs[0],
            results_directory=self._results_directory,
            run_id=self._run_id,
        )
        is_private = outputs[0].startswith(layout.PRIVATE)
        with translate_errors("" if is_private else f"{outputs[0]}: ", job.log_path):
            self._worker_pool.run_task(job.execute)

    def build_thread_allocator(self, rule: str) -> Callable[[Any], int]:
        """Return a `threads:` function that divides the cores among a rule's pending jobs.

        Separate jobs scale better than threads, so a job gets several threads only if there are
        more cores than jobs.

        Parameters
        ----------
        rule
            The name of the rule.

        Returns
        -------
        callable
            A function from wildcards to a thread count of 1 to `MAX_THREADS_PER_JOB`.
        """

        def compute_thread_count(wildcards: Any) -> int:
            cores_per_job = self._get_core_count() // max(self._job_counts[rule], 1)
            return max(1, min(MAX_THREADS_PER_JOB, cores_per_job))

        return compute_thread_count

    def build_gpu_thread_allocator(
        self, max_concurrent_jobs: int, device: str
    ) -> Callable[[Any], int]:
        """Return a `threads:` function that limits how many jobs use the local GPU at a time.

        Parameters
        ----------
        max_concurrent_jobs
            The limit, which each job enforces by reserving its fraction of the cores.
        device
            The `deep.device` setting.

        Returns
        -------
        callable
            A function from wildcards to a thread count, which is 1 if no GPU is used.
        """
        uses_gpu = device != "cpu" and shutil.which("nvidia-smi") is not None

        def compute_thread_count(wildcards: Any) -> int:
            return math.ceil(self._get_core_count() / max_concurrent_jobs) if uses_gpu else 1

        return compute_thread_count

    def start(self) -> None:
        """Prepare for the first job. Call this from `onstart`."""
        self._worker_pool.start_fork_server()
        self._reset_future_timestamps()
        if self._mode.is_local:
            # An immediate exit is safe: workers end with this process, and outputs are atomic.
            signal.signal(signal.SIGINT, lambda *_: os._exit(128 + signal.SIGINT))

    def finish(self, succeeded: bool) -> None:
        """Log the targets' summaries, and report the results that remain from earlier runs.

        Parameters
        ----------
        succeeded
            True from `onsuccess`, and False from `onerror`. Only a successful run logs summaries
            and archives stale results.
        """
        if succeeded:
            summary_directory = (self._results_directory / layout.SUMMARY).parent
            for output in sorted(self._planned_outputs):
                if output.parent == summary_directory:
                    _snakemake_logger.info("\n" + output.read_text("utf-8"))
        self._finalize_results(succeeded)

    def _acquire_lock(self) -> None:
        """Lock the results directory if this is the main process of a run that executes jobs."""
        if self._mode.is_main_process and self._mode.executes_jobs:
            with translate_errors():
                acquire_lock(self._results_directory, self._run_id)

    def _check_plan(self, all_jobs: list[Any], pending_jobs: list[Any]) -> None:
        """Record the plan, and reject it if it violates a precondition or replaces a user file."""
        self._planned_outputs = set(self._iter_outputs(all_jobs))
        self._job_counts = Counter(job.rule.name for job in pending_jobs)
        if not self._mode.is_main_process:
            return
        with translate_errors():
            self._check_preconditions(self._job_counts)
            if pending_jobs and self._mode.is_touch:
                raise Face4dError("--touch is not supported: it would mark stale results current")
            try:
                self._check_replaceable(pending_jobs)
            except OutputConflictError as error:
                if self._mode.executes_jobs:
                    raise
                _snakemake_logger.warning(f"A real run would be refused: {error}")
            if not self._mode.executes_jobs:
                return
            record_subjects(self._results_directory, self._subjects)
            if pending_jobs:
                write_unfinished_marker(self._results_directory)
            else:  # without jobs, Snakemake does not call `onsuccess`
                self._finalize_results(succeeded=True)

    def _check_replaceable(self, jobs: list[Any]) -> None:
        """Raise `OutputConflictError` if an output or a log of `jobs` is a user file."""
        for job in jobs:
            for name in job.output:
                find_user_files(self._results_directory / name, self._provenance)
            for name in job.log:
                check_log_replaceable(self._results_directory / name)

    def _check_deletable(self, jobs: list[Any]) -> None:
        """Raise `WorkflowError` if an output of `jobs` is or contains a user file."""
        with translate_errors():
            for output in self._iter_outputs(jobs):
                if user_files := find_user_files(output, self._provenance):
                    raise OutputConflictError.from_path(output / user_files[0])

    def _finalize_results(self, succeeded: bool) -> None:
        """Archive the stale results after a success, and report those that remain."""
        directory = self._results_directory
        current_outputs = self._planned_outputs if succeeded else set()
        if succeeded:
            archive_stale_results(directory, self._run_id, current_outputs)
            remove_unfinished_marker(directory)
        stale_names = [path.name for path in find_stale_results(directory, current_outputs)]
        if public_names := [name for name in stale_names if name in layout.COHORT_OUTPUTS]:
            _log_notice(
                f"From an earlier run, on other scans or settings: {', '.join(public_names)}"
            )
        if exists(archive_directory := directory / layout.PREVIOUS / self._run_id):
            _log_notice(f"Earlier results are kept in {archive_directory}")
        if notice := describe_absent_subjects(directory, self._subjects.values()):
            _log_notice(notice)

    def _reset_future_timestamps(self) -> None:
        """Clamp modification times to now: Snakemake fails a job if an input is the newer."""
        now = time.time()
        for output in self._planned_outputs:
            for path in (output, output / SNAKEMAKE_TIMESTAMP_FILE):
                if exists(path) and path.stat().st_mtime > now:
                    os.utime(path, (now, now))

    def _get_core_count(self) -> int:
        """Return the value of `--cores`, or 1 if it was not given."""
        try:
            return self._workflow.cores
        except WorkflowError:
            return 1

    def _iter_outputs(self, jobs: list[Any]) -> Iterator[Path]:
        """Yield the absolute path of each output of `jobs`."""
        return (self._results_directory / name for job in jobs for name in job.output)

    def _resolve_named_paths(self, files: Any) -> dict[str, Any]:
        """Return the absolute path, or list of paths, of each named input or output."""
        root = self._results_directory
        return {
            name: root / entry if isinstance(entry, str) else [root / path for path in entry]
            for name, entry in files.items()
        }


@contextmanager
def translate_errors(prefix: str = "", log_path: Path | None = None) -> Iterator[None]:
    """Report the block's error to the command line, and re-raise it without a traceback.

    Parameters
    ----------
    prefix
        The text that precedes the message.
    log_path
        The log that has the traceback of an unexpected error. If None, errors other than
        `Face4dError` and `OSError` propagate unchanged.

    Raises
    ------
    WorkflowError
        With the message of the original error.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, Face4dError | OSError):
            message = prefix + format_error(error)
        elif log_path:
            message = f"{prefix}{error!r}; see {log_path}"
        else:
            raise
        _cli_logger.info(message, extra={"is_error": True})
        raise WorkflowError(message) from None


def _log_notice(message: str) -> None:
    """Send a message to Snakemake's log and to the command line's closing output."""
    _snakemake_logger.info(message)
    _cli_logger.info(message, extra={"is_error": False})
