"""A study design and its tables, for tests of the statistics."""

import numpy as np
import pandas as pd

from face4d.statistics.design import Enrollment, infer_study_design

DESIGN = infer_study_design(
    Enrollment(group, visit, group, side)
    for group, side in (("control", ""), ("patient", "left"))
    for visit in ("pre", "post")
)
"""Controls and unilaterally affected patients, each at two visits."""


def build_subject_means(values, groups, measures=("ratio",)):
    """Build a table of subject means from `values` of shape (measure, subject, visit)."""
    index = pd.MultiIndex.from_product(
        [measures, range(len(groups)), DESIGN.visits], names=["measure", "subject", "visit"]
    )
    table = pd.DataFrame({"mean": np.ravel(values)}, index).reset_index()
    return table.assign(group=np.array(groups)[table.subject], label="Smile", landmark="brow")


def build_variables(**columns):
    """Build the covariates and outcomes from values of shape (subject,) or (subject, visit)."""
    subject_count = len(next(iter(columns.values())))
    index = pd.MultiIndex.from_product([range(subject_count), DESIGN.visits])
    return pd.DataFrame(
        {
            name: np.ravel(values) if np.ndim(values) == 2 else pd.Series(values).repeat(2).array
            for name, values in columns.items()
        },
        index,
    )
