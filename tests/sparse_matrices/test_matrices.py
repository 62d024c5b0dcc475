"""Sparse matrices, against SciPy's."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, assert_equal, assert_like_original, run, run_python
from scipy.sparse import linalg

import unified as un
from unified import errors

X = np.array([0.31, 0.72, 1.13, 1.64, 2.25, 2.96])
ROWS, COLUMNS = np.array([0, 1, 1, 2, 3, 0]), np.array([0, 1, 1, 2, 0, 2])
DENSE = np.cos(np.arange(12.0)).reshape(4, 3)
D = sp.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=(7, 6)).tocsr()
OLD = sp.csr_matrix(D)
SQUARE = (D.T @ D + sp.eye_array(6, k=2)).tocsc()
UNSORTED = OLD @ OLD.T
LU = linalg.splu(SQUARE)


def new(x, kind=sp.csr_array):
    return kind((x, (ROWS, COLUMNS)), shape=(4, 3))


def old(x):
    return new(x, sp.csr_matrix)


def stiffness(x):
    return (D.T @ sp.diags_array(np.r_[1, x]) @ D).tocsc()


def with_boundary(x):
    a = stiffness(x).tolil()
    a[0, :] = 0
    a[[2, 3], [1, 5]] = x[:2]
    a[0, 0] = 1
    a[4:, 1:3] = np.outer(x[:2], x[2:4])
    a.setdiag(x[:2], -3)
    return a.toarray()


def with_data_written(x):
    a, b, c = D.copy(), D.tocsc(), D.todia()
    a.data[:6] = x
    b.data = np.r_[x, x**2]
    c *= x[0]
    return a @ X, b.T @ np.arange(7.0), c.toarray(), linalg.spsolve(a[:6], X)


def scaled_in_place(x):
    a = alias = new(x)
    a *= x[0]
    a.data[1] += x[2]
    return alias.toarray()


def stepped(x):
    solve, u = linalg.factorized(stiffness(x) + sp.eye_array(6, format="csc")), X
    for _ in range(40):
        u = solve(u + 0.1 * D.T.dot(D @ np.sin(u))) + x
    return u


def carried(x):
    a = stiffness(x)
    for _ in range(40):
        a = 0.9 * a + 0.01 * x[0] * a.multiply(a) / a.diagonal().sum()
    return a.toarray()


def by_function(x):
    operator = linalg.LinearOperator((6, 6), matvec=lambda v: D.T @ (D @ v) + x * v, dtype=float)
    jacobi = linalg.LinearOperator((6, 6), lambda v: v / 3)
    return linalg.cg(operator, X, rtol=1e-13, M=jacobi)[0], operator @ X


def with_conditions_on_theirs(x):
    a = SQUARE.tocsr()
    a.data *= 2
    a.data[a.indptr[1] : a.indptr[2]] = 0
    a[1, 1] = 1
    a[2, 2] += x[0]
    return linalg.spsolve(a, x)


def with_a_condition_in_a_branch(x):
    a = stiffness(x)
    if x[0] < 1:
        a[0, :] = 0
        a[0, 0] = 100 * x[1]
    return a.toarray()


def unsorted(x):
    a = sp.csr_matrix(((UNSORTED * x[0]).data, UNSORTED.indices, UNSORTED.indptr))
    b = sp.csr_array((x[:3], [1, 0, 1], [0, 3]))
    b.data = x[3:]
    results = a.toarray(), b.toarray(), 1 * b.data, abs(b - 2 * b).toarray()
    b.sum_duplicates()
    return results, b.data


def sharing(x):
    values, a = 1 * x, new(x)
    triplets, same, own, data = new(values, sp.coo_array), sp.csr_array(a), new(values), a.data
    values[:2] = 5
    same.data *= 3
    a[0, 0] = 7
    return triplets.toarray(), own.toarray(), a.toarray(), 1 * data


def dense_matrices(x):
    d = sp.csr_matrix(stiffness(x)).todense()
    results = [
        np.asarray(d) ** 2,
        -d * SQUARE.toarray(),
        np.linalg.inv(d) * x[:, None],
        d[:3, :3] * d[:3, 0],
        np.exp(d / 9) ** 2,
        d.sum(axis=0) * d.T,
        np.multiply(d, d).flatten(),
        np.ravel(d[0]),
        np.vstack([d, d]) * d,
        OLD.todense() * np.outer(x, x),
        np.dot(OLD.todense(), x) * OLD,
        (old(x) / old(x).sum(1)).T * DENSE,
        old(x) + old(x).todense(),
        np.linalg.eigvalsh(d),
    ]
    same = d
    d += 1
    d[0, 1] = x[0]
    return [np.array(y) for y in (*results, same)]


def operator_algebra(x):
    a = linalg.aslinearoperator(SQUARE * (1 + 0.5j))
    b = linalg.LinearOperator((6, 6), lambda v: SQUARE @ v, lambda v: SQUARE.T @ v, dtype=float)
    ours = linalg.aslinearoperator(SQUARE + sp.diags_array(x))
    operators = a.T, a.H, b.T, b.H, 2 * a + b.T, a.T @ b, ours.T, b - x[0] * ours, a.T.H
    return [(c @ x, c.rmatvec(x)) for c in operators], linalg.gmres(b.T, x, rtol=1e-13)[0]


PROGRAMS = {
    "products": lambda x: (D @ x, x @ D.T, OLD * x, x * OLD.T, D.dot(np.outer(x, x))),
    "constant formats": lambda x: [D.asformat(f) @ x for f in ("bsr", "coo", "dia", "dok", "lil")],
    "constant scaled": lambda x: [a.toarray() for a in (x[0] * D, OLD * x[1], D / x[2], D * x)],
    "constant and dense": lambda x: (D + np.outer(np.arange(7.0), x), x - D),
    "formats": lambda x: [new(x, k).data for k in (sp.csr_array, sp.csc_array, sp.coo_array)],
    "transposed data": lambda x: (new(x).T.data, new(x).T.tocsr().data, new(x).tocoo().data),
    "compressed": lambda x: [
        k((x, [2, 0, 1, 1, 0, 2], [0, 2, 3, 6])).toarray() for k in (sp.csr_array, sp.csc_matrix)
    ],
    "unsorted": unsorted,
    "sharing": sharing,
    "dense matrices": dense_matrices,
    "operator algebra": operator_algebra,
    "conditions on theirs": with_conditions_on_theirs,
    "condition in a branch": with_a_condition_in_a_branch,
    "data of parts": lambda x: [
        a.data for a in (sp.tril(new(x).T), sp.triu(new(x)), sp.vstack([new(x), new(x**2)]))
    ],
    "rows and powers": lambda x: [
        a.toarray() for a in (old(x).getrow(1), old(x).getcol(-1), sp.diags(x).power(-0.5))
    ],
    "times dense": lambda x: (new(x) @ DENSE.T, DENSE.T @ new(x), x[:4] @ new(x), old(x) * x[:3]),
    "times sparse": lambda x: [a.toarray() for a in (new(x).T @ new(x**2), old(x) * old(x).T)],
    "mixed": lambda x: [a.toarray() for a in (OLD * sp.diags(x), D * (x[0] * D), OLD - x[0] * D)],
    "sums": lambda x: (sum([new(x), new(x**2), -sp.eye_array(4, 3)]).toarray(), DENSE - new(x)),
    "elementwise": lambda x: [
        a.toarray() for a in (new(x) * new(x), new(x) * x[:4, None], new(x) / x[:3], new(x) ** 2)
    ],
    "duplicates first": lambda x: abs(new(x * [1, 1, -1, 1, 1, 1], sp.coo_array)).toarray(),
    "matrix power": lambda x: (sp.csr_matrix(stiffness(x)) ** 2).toarray(),
    "reductions": lambda x: (new(x).sum(), new(x).sum(0), new(x).mean(axis=1), np.sum(new(x))),
    "old reductions": lambda x: (old(x).sum(axis=1).A1, np.asarray(old(x).sum(0) * old(x).T)),
    "old dense": lambda x: np.asarray(old(x).todense().T * old(x).todense()),
    "diagonals": lambda x: (new(x).diagonal(), new(x).diagonal(-3), new(x).trace()),
    "diags": lambda x: [
        sp.diags([x, 2.0, x[1:]], [-1, 0, 2], shape=(7, 7)).toarray(),
        sp.diags_array([x[0], -2 * x[0]], offsets=[0, 1], shape=(3, 4)).toarray(),
        sp.diags([x[0], x[1]]).toarray(),
        sp.spdiags([x, x**2], [1, -2], 6, 6).toarray(),
        sp.dia_array((np.array([x, x**2]), [1, -2]), shape=(5, 6)).toarray(),
    ],
    "kron": lambda x: [
        a.toarray()
        for a in (sp.kron(new(x), D), sp.kron(DENSE, old(x)), sp.kronsum(sp.diags(x), SQUARE))
    ],
    "old kron": lambda x: sp.kron(sp.eye(2), sp.diags(x[:3])) * x,
    "blocks": lambda x: [
        sp.bmat([[stiffness(x), D.T], [D, None]], format="csc").toarray(),
        sp.hstack([new(x), sp.eye_array(4)]).toarray(),
        sp.vstack([old(x), DENSE]).toarray(),
        sp.block_diag([new(x), [[x[0]]], D]).toarray(),
    ],
    "triangles": lambda x: (sp.tril(new(x)).toarray(), sp.triu(new(x), 1).toarray()),
    "picking": lambda x: [
        a.toarray()
        for a in (
            new(x)[[3, 0, 0]][:, ::-1],
            new(x)[np.ix_([1, -1], [0, 1])],
            new(x)[np.array([True, False, True, True]), 1:],
            new(x)[0],
            new(x)[:, 2],
            old(x)[0],
        )
    ],
    "elements": lambda x: (new(x)[1, 1], new(x)[1, 0], new(x)[[0, 1], [2, 1]]),
    "assignments": with_boundary,
    "data written": with_data_written,
    "scaled in place": scaled_in_place,
    "complex": lambda x: ((a := new(x * (1 + 2j) + 1j)).conj().T @ a).imag.toarray(),
    "types": lambda x: (
        x * [sp.issparse(a := old(x)), sp.isspmatrix_csr(a), isinstance(a, sp.sparray), a.nnz, 1, 1]
    ),
    "spsolve": lambda x: (
        linalg.spsolve(stiffness(x), x),
        linalg.spsolve(SQUARE, np.outer(x, x[:2])),
        linalg.spsolve(SQUARE * x[0], x[:, None], permc_spec="NATURAL"),
        linalg.spsolve(stiffness(x), SQUARE[:, :2]).toarray(),
    ),
    "complex spsolve": lambda x: linalg.spsolve(SQUARE + 1j * stiffness(x), x),
    "splu": lambda x: [linalg.splu(SQUARE + 1j * stiffness(x)).solve(x, trans=t) for t in "NTH"],
    "constant splu": lambda x: (LU.solve(x), LU.solve(x, "T")),
    "triangular": lambda x: [
        linalg.spsolve_triangular(sp.tril(stiffness(x), format="csr"), x, unit_diagonal=unit)
        for unit in (False, True)
    ],
    "loop": stepped,
    "carry": carried,
    "operator": by_function,
    "gmres": lambda x: linalg.gmres(SQUARE + sp.diags_array(x), x, rtol=1e-13, restart=4)[0],
}


@pytest.mark.filterwarnings("ignore:the matrix subclass", "ignore:Changing the sparsity")
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.usefixtures("mode")
def test_a_program_has_the_values_and_slopes_of_scipys(name):
    assert_like_original(un.convert(PROGRAMS[name]), PROGRAMS[name], X)


@pytest.mark.parametrize("name", ["products", "constant formats", "constant and dense"])
@pytest.mark.usefixtures("mode")
def test_a_constant_matrix_needs_no_converting(name):
    assert_like_original(lambda x: [*map(un.asarray, PROGRAMS[name](x))], PROGRAMS[name], X)


def test_a_constant_matrix_still_gives_an_array_for_a_plain_tensor():
    un.grad(lambda x: un.sum(D @ x))(X)
    assert type(D @ un.asarray(X)) is np.ndarray


def test_operators_work_if_scipy_comes_after_pandas_and_us():
    source = """
import unified as un, numpy as np, pandas, scipy.sparse
print(un.grad(lambda x: un.sum(scipy.sparse.eye_array(2) @ x))(np.ones(2)))"""
    assert run_python(source) == "[1. 1.]"


def test_eliminate_zeros_warns_if_there_are_any(mode):
    @un.function
    @un.convert
    def count(x):
        matrix = sp.csr_array((x, (np.arange(6), np.arange(6))))
        matrix.eliminate_zeros()
        return matrix.nnz

    assert count(X).item() == 6
    with pytest.warns(errors.DensePatternWarning, match="eliminate_zeros"):
        count(X - X[0])


def test_a_matrix_from_a_dense_tensor_warns_that_it_keeps_its_zeros():
    def f(x):
        return sp.csr_array(np.outer(x, X) * np.eye(6)) @ x

    with pytest.warns(errors.DensePatternWarning, match="even a zero"):
        assert_like_original(un.convert(f), f, X)


def ours(x):
    return un.sparse.csr_array((x, (ROWS, COLUMNS)), shape=(4, 3))


def test_products_run_natively():
    both = un.value_and_grad(lambda x: un.sum((ours(x).T @ ours(x) @ DENSE.T) ** 2) + (D @ x)[2])
    assert un.function(both, implementation="native").trace(X).host_ops == set()


@pytest.mark.usefixtures("mode")
def test_it_passes_through_functions_transforms_and_loops():
    a, expected = ours(X), new(X)
    assert_close(run(lambda a: 2 * a.T, a).toarray(), 2 * expected.T.toarray())
    gradient = run(un.grad(lambda a: un.sum(a @ DENSE[0])), a)
    assert_close(gradient.toarray(), (expected != 0).toarray() * DENSE[0])
    last, sums = run(lambda a: un.scan(lambda a, k: (k * a, a.sum()), a, X[:3]), a)
    assert_close(
        (last.data, sums), (X[:3].prod() * expected.data, X.sum() * np.cumprod([1, *X[:2]]))
    )
    stack = run(un.vmap(ours), np.array([X, 2 * X]))
    assert_close(un.vmap(lambda a: a.toarray())(stack)[1], 2 * expected.toarray())
    with pytest.raises(errors.ShapeError, match="map over it"):
        stack.toarray()


def test_an_equal_pattern_needs_no_new_trace_and_another_gets_one():
    traces = []
    total = un.function(lambda a: traces.append(1) or a @ X[:3])
    for a in (new(X), new(2 * X), new(X)[::-1]):
        assert_close(total(un.sparse.csr_array(a)), a @ X[:3])
    assert len(traces) == 2


@pytest.mark.parametrize("format", ["csr", "coo", "dok", "lil", "ours"])
def test_a_change_to_a_captured_matrix_is_seen(format):
    a = un.sparse.csr_array(D) if format == "ours" else D.asformat(format, copy=True)
    product = un.function(lambda x: a @ x)
    product(X)
    a.setdiag(5.0)
    assert_close(product(X), np.asarray(a.toarray()) @ X)


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_files_pickles_and_copies_keep_it(format, tmp_path):
    a = getattr(un.sparse, f"{format}_array")((UNSORTED @ OLD).asformat(format))
    un.save(tmp_path / "a", {"a": a})
    for b in (un.load(tmp_path / "a")["a"], pickle.loads(pickle.dumps(a)), copy.deepcopy(a)):
        assert (type(b), b.shape) == (type(a), a.shape)
        assert_equal((b.data, b.toarray()), (a.data.numpy(), a.to_scipy().toarray()))


def test_a_saved_function_takes_and_gives_sparse_matrices(tmp_path):
    def f(a):
        return a.T @ a, un.sparse.spsolve(a[:3], X[:3]), un.sparse.cg(a.T @ a, X[:3], rtol=1e-12)[0]

    un.function(f).trace(ours(X)).save(tmp_path / "f")
    square, x, y = un.load(tmp_path / "f")(ours(X**2))
    a = new(X**2).toarray()
    expected = a.T @ a, np.linalg.solve(a[:3], X[:3]), np.linalg.solve(a.T @ a, X[:3])
    assert_close((square.toarray(), x, y), expected)


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "complex64", ">f8"])
def test_dtypes_are_scipys(dtype):
    values = (3 * X).astype(dtype)
    a, b = ours(values), new(values.astype(values.dtype.newbyteorder("=")))
    for f in (lambda a: (2 * a).toarray(), lambda a: a @ a.T.toarray(), lambda a: a.sum(0)):
        np.testing.assert_allclose(f(a).numpy(), f(b), 1e-6, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint64, np.int8])
def test_a_difference_is_taken_in_the_common_dtype(dtype):
    wide, narrow = np.array([[2.0, 0], [1, 3]]), np.array([[0, 1], [1, 128]]).astype(dtype)
    for kind in (un.sparse.csr_array, sp.csr_array):
        assert_equal((un.sparse.csr_array(wide) - kind(narrow)).toarray(), wide - narrow)
        assert_equal((kind(wide) - un.sparse.csr_array(narrow)).toarray(), wide - narrow)
    assert_equal(un.sparse.csr_array(wide) - narrow, wide - narrow)
    assert_equal(wide - un.sparse.csr_array(narrow), wide - narrow)


def test_repeated_booleans_count_once_in_a_sum():
    edges = un.sparse.coo_array(([True, True], ([0, 0], [1, 1])), shape=(2, 2))
    assert_equal((edges + un.sparse.eye_array(2)).toarray(), np.array([[1.0, 1], [0, 1]]))


def test_a_matrix_may_be_empty():
    a = un.sparse.csr_array((3, 2))
    assert_equal(
        [(a @ a.T + un.sparse.eye_array(3)).toarray(), a @ X[:2]], [np.eye(3), np.zeros(3)]
    )


def lil_assembly(x):
    a = sp.lil_array((6, 6))
    a[0, 0] += x[0]
    return a.sum()


def new_entry_after_scaling(x):
    (a := SQUARE.copy()).data *= x[0]
    a[5, 0] = 9
    return a.sum()


def theirs_setdiag(x):
    (a := SQUARE.copy()).setdiag(x)
    return a.sum()


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (
            lambda x: un.sparse.csr_array((x, (ROWS, COLUMNS)), (3, 3)),
            IndexError,
            "row 3 is outside",
        ),
        (lambda x: ours(x[1:]), ValueError, "6 entries need as many values"),
        (lambda x: un.sparse.csr_array((x, (x > 1, ROWS))), TypeError, "rows cannot be traced"),
        (lambda x: ours(x) @ x, ValueError, r"shapes \(4, 3\) and \(6,\)"),
        (lambda x: ours(x) + ours(x).T, ValueError, "cannot add"),
        (lambda x: ours(x) + 1, errors.ArgumentError, "would fill"),
        (lambda x: ours(x)[4], IndexError, "out of range"),
        (lambda x: un.sum(ours(x)), TypeError, "toarray"),
        (lambda x: un.sum(D) * x, TypeError, "toarray"),
        (lambda x: ours(x).to_scipy(), TypeError, "traced"),
        (lambda x: un.sparse.diags_array([x, x], offsets=[0, 0]), errors.ArgumentError, "differ"),
        (un.convert(lambda x: sp.diags(x).data), errors.ArgumentError, "tocsr"),
        (un.convert(lil_assembly), errors.ConversionError, "coo_array"),
        (un.convert(new_entry_after_scaling), errors.ConversionError, "coo_array"),
        (lambda x: ours(x).max(), AttributeError, "use its .data"),
        (un.convert(lambda x: linalg.splu(stiffness(x)).U), AttributeError, "logdet"),
        (un.convert(theirs_setdiag), errors.ConversionError, "coo_array"),
        (un.convert(lambda x: linalg.eigsh(stiffness(x), 1)), errors.ConversionError, "eigsh"),
    ],
)
def test_bad_input_gets_a_clear_error(f, error, message):
    with pytest.raises(error, match=message):
        un.function(f)(X)
