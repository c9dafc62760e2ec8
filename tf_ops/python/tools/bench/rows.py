"""Every row of the benchmark."""

from tf_ops.python.tools.bench import (
    accelerate_rows,
    embedding_rows,
    fit_rows,
    keyed_rows,
    loss_rows,
    op_rows,
    optimizer_rows,
    retrieval_rows,
)
from tf_ops.python.tools.bench.row import Row


def all_rows() -> list[Row]:
    return [
        *optimizer_rows.rows(),
        *loss_rows.rows(),
        *fit_rows.rows(),
        *accelerate_rows.rows(),
        *embedding_rows.rows(),
        *keyed_rows.rows(),
        *retrieval_rows.rows(),
        *op_rows.rows(),
    ]


def row_named(name: str) -> Row:
    (row,) = (each for each in all_rows() if each.name == name)
    return row
