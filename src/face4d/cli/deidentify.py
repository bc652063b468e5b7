"""The command `export --deidentified`: tables and a report that identify no subject."""

from collections.abc import Collection
from pathlib import Path

from face4d.pipeline.study_result import StudyResult
from face4d.report.deidentified.allowlist import GENERIC_WORDS, TABLE_COLUMNS
from face4d.report.deidentified.page import REPORTED_TABLES, render_deidentified_page
from face4d.report.deidentified.tables import TableDeidentifier
from face4d.runtime.ownership import list_generated_names
from face4d.runtime.provenance import ProvenanceIndex
from face4d.statistics.visit_order import sort_visits
from face4d.store import layout
from face4d.store.results import Results
from face4d.store.tables import write_table
from face4d.store.text import write_text
from face4d.utils.errors import DataError
from face4d.utils.filesystem import exists


def write_deidentified_export(
    results: Results, kept_columns: Collection[str], output_directory: Path
) -> None:
    """Write the export, and print which labels, groups and visits it renames.

    Parameters
    ----------
    results
        The results to export.
    kept_columns
        The values of `--keep-column`.
    output_directory
        A path that does not exist yet.
    """
    paths = _list_current_tables(results.directory)
    deidentifier = TableDeidentifier(results.records, _order_visits(results), kept_columns)
    output_directory.mkdir()
    reported_tables, row_counts = {}, {}
    for path in paths:
        table = deidentifier.convert_table(path)
        if len(table):
            write_table(output_directory / path.name, list(table.columns), table)
            row_counts[path.name] = len(table)
            if path.name in REPORTED_TABLES:
                reported_tables[path.name] = table
    page = render_deidentified_page(
        reported_tables,
        deidentifier.metadata,
        deidentifier.visits,
        synthetic=results.synthetic,
        excluded_count=len(results.excluded),
        kept_columns=kept_columns,
        row_counts=row_counts,
    )
    write_text(output_directory / layout.REPORT, page)
    for kind in GENERIC_WORDS:
        if replaced := deidentifier.pseudonyms.list_replaced(kind):
            pairs = "; ".join(f"{name} as {pseudonym}" for name, pseudonym in replaced.items())
            print(f"Exported {pairs}. If these identify nobody, add --keep-column {kind}.")


def _list_current_tables(directory: Path) -> list[Path]:
    """List the allowed tables that exist. Raise `DataError` if one is stale or has been edited."""
    index = ProvenanceIndex(directory)
    paths = [directory / name for name in TABLE_COLUMNS if exists(directory / name)]
    if directory / layout.SEQUENCES not in paths:
        raise DataError(f"{directory} contains no tables: run the whole workflow")
    for path in (directory / layout.COHORT, *paths):
        if not list_generated_names(path, index):
            raise DataError(f"{path} has been edited: move it, and run the workflow again")
        if not index.is_current(path):
            raise DataError(f"{path} is out of date: run the workflow again")
    return paths


def _order_visits(results: Results) -> list[str]:
    """Return the named visits in the order of the study, or else in that of their names."""
    visits = {record["visit"] for record in results.records} - {""}
    if not exists(study_directory := results.directory / layout.STUDY):
        return sort_visits(visits)
    ordered = [visit for visit in StudyResult.read(study_directory).plan.visits if visit in visits]
    return ordered + sort_visits(visits - set(ordered))
