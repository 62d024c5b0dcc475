"""The ops under sparse solves. `sparse_matrices` tests the matrices themselves."""

import numpy as np

import unified as un
from records.kinds import COMPLEX, FLOATS, Record, op

ROWS, COLUMNS = np.array([0, 1, 2, 0, 2, 1, 1]), np.array([0, 1, 2, 2, 0, 0, 1])


def dominant(values):
    return values + np.array([9, 9, 9, 0, 0, 0, 3], values.dtype)


def sparse(values):
    return un.sparse.coo_array((dominant(values), (ROWS, COLUMNS)))


def dense(values):
    matrix = np.zeros((3, 3), np.result_type(values, float))
    np.add.at(matrix, (ROWS, COLUMNS), dominant(values))
    return matrix


OPTIONS = {"dtypes": FLOATS, "exact": False, "takes_special_values": False}

RECORDS = {
    "SparseSolve": Record(
        lambda values, b: un.sparse.spsolve(sparse(values), b),
        lambda values, b: np.linalg.solve(dense(values), b).astype(b.dtype),
        [[(7,), (3,)], [(7,), (3, 2)], [(7,), (3, 0)]],
        [(ValueError, lambda: un.sparse.spsolve(sparse(np.ones(7)), np.ones(2)))],
        host_ops=frozenset({"SparseSolve"}),
        **OPTIONS | {"dtypes": (*FLOATS, *COMPLEX)},
    ),
    "SparseLogDet": Record(
        lambda values: un.sparse.logdet(sparse(values)),
        lambda values: np.linalg.slogdet(dense(values))[1].astype(values.dtype),
        [[(7,)]],
        [(np.linalg.LinAlgError, lambda: un.sparse.logdet(-sparse(np.ones(7))))],
        host_ops=frozenset({"SparseLogDet"}),
        **OPTIONS,
    ),
    "SparseInverse": Record(
        lambda values: op("SparseInverse", size=3)(dominant(values), ROWS, COLUMNS),
        lambda values: np.linalg.inv(dense(values))[COLUMNS, ROWS].astype(values.dtype),
        [[(7,)]],
        [(IndexError, lambda: op("SparseInverse", size=2)(np.ones(7), ROWS, COLUMNS))],
        host_ops=frozenset({"SparseInverse"}),
        **OPTIONS,
    ),
}
