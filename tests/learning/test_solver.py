from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
import torch
from sklearn.cross_decomposition import PLSRegression
from sklearn.svm import SVC

from hogdet.data import read_dataset
from hogdet.learning.fitting import problem_of
from hogdet.learning.regression import ridge_regression
from hogdet.learning.solvers.hinge import Problem, solve
from hogdet.learning.stages import Initialise, Mine
from hogdet.learning.subspaces import PCA, Centred, simpls


def dense(problem):
    return torch.cat([problem.rows[problem.index] / 255, problem.extras], 1).double()


def objective(problem, weights, bias, C):
    weights, ridge = weights.double(), torch.cat([torch.ones(problem.rows.shape[1]), problem.ridge]).double()
    losses = (1 - problem.signs * (dense(problem) @ weights + bias)).relu()
    return float(ridge @ weights**2 / 2 + C * losses @ problem.importance.double())


def from_scratch(problem, C):
    zeros = torch.zeros(problem.rows.shape[1] + problem.extras.shape[1])
    return solve(problem, torch.tensor(C), zeros, torch.zeros(()), torch.zeros(len(problem.index)))


def assert_matches_libsvm(problem, C):
    solution, features = from_scratch(problem, C), dense(problem)
    gram = (features @ features.T).numpy()
    for k, c in enumerate(C):
        theirs = SVC(C=c, kernel="precomputed", tol=1e-6).fit(gram, problem.signs, problem.importance.double())
        weights = torch.from_numpy(theirs.dual_coef_[0]) @ features[theirs.support_]
        ours = objective(problem, solution.weights[k], solution.biases[k], c)
        assert ours == pytest.approx(objective(problem, weights, theirs.intercept_[0], c), rel=1e-3)
        assert ours == pytest.approx(float(solution.objectives[k]), rel=1e-3)


def test_a_batch_of_C_agrees_with_libsvm_on_a_mined_cache(state_after, scenes):
    state = state_after(scenes.train, [Initialise(500), Mine()], classes=["robot"], symmetry="none")
    assert_matches_libsvm(problem_of(state, state.model.components[0]), [0.002, 0.02, 0.5])


def test_it_agrees_with_libsvm_on_people(state_after, real_data):
    samples = read_dataset("inria", real_data / "inria", test=False).train[::12]
    state = state_after(samples, [Initialise(500), Mine()], features="lbp_ltp_hog", symmetry="none", components=1)
    assert_matches_libsvm(problem_of(state, state.model.components[0]), [0.005])


def random_problem(seed, count=200, width=32):
    torch.manual_seed(seed)
    signs = torch.where(torch.rand(count) < 0.3, 1.0, -1.0)
    rows = (torch.rand(count, width) * 200 + 20 * signs[:, None] * torch.rand(width) + 25).byte()
    extras = torch.randn(count, 2) - 0.5 * signs[:, None]
    floors = torch.full((2,), -torch.inf)
    return Problem(rows, torch.arange(count), extras, signs, 2 + signs, torch.ones(2), floors)


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_libsvm_when_classes_overlap(seed):
    assert_matches_libsvm(random_problem(seed), [1e-3, 0.1, 3.0])


def test_floors_and_ridges_agree_with_a_general_solver():
    problem = replace(random_problem(0, 40), ridge=torch.tensor([10.0, 10.0]), floors=torch.tensor([0.01, -torch.inf]))
    solution = from_scratch(problem, [0.1])
    signed = (torch.cat([dense(problem), torch.ones(40, 1)], 1) * problem.signs[:, None]).numpy()
    ridge, costs = np.r_[np.ones(32), 10, 10, 0, np.zeros(40)], np.r_[np.zeros(35), 0.1 * problem.importance.numpy()]
    theirs = scipy.optimize.minimize(
        lambda x: (ridge @ x**2 / 2 + costs @ x, ridge * x + costs),
        np.r_[np.zeros(32), 0.01, 0, 0, np.full(40, 2)],
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * 32 + [(0.01, None)] + [(None, None)] * 2 + [(0, None)] * 40,
        constraints=scipy.optimize.LinearConstraint(np.c_[signed, np.eye(40)], lb=1),
        options={"ftol": 1e-10, "maxiter": 500},
    )
    assert float(solution.weights[0, 32]) == pytest.approx(0.01, abs=1e-3) and solution.weights[0, 32] >= 0.01
    assert objective(problem, solution.weights[0], solution.biases[0], 0.1) == pytest.approx(theirs.fun, rel=2e-3)


def test_simpls_agrees_with_scikit_learn():
    problem = random_problem(0, width=64)
    matrix, features = Centred(problem), problem.rows / 255
    weights, loadings = simpls(matrix, problem.signs, 5)
    theirs = PLSRegression(5, scale=False).fit(features, problem.signs)
    coefficients = matrix.times(weights) @ problem.signs @ weights
    torch.testing.assert_close(coefficients, torch.from_numpy(theirs.coef_[0]).float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(loadings @ loadings.T, torch.eye(5), atol=1e-5, rtol=0)
    spanned = torch.from_numpy(theirs.x_loadings_).float().T
    torch.testing.assert_close(spanned @ loadings.T @ loadings, spanned, atol=1e-3, rtol=0)


def test_pca_finds_the_main_direction():
    problem = random_problem(0, count=2000)
    features = problem.rows / 255
    main = torch.linalg.svd(features - features.mean(0), full_matrices=False).Vh[0]
    assert (PCA().directions(Centred(problem), problem.signs, 16) @ main).norm() > 0.95


def test_ridge_regression_agrees_with_the_normal_equations():
    torch.manual_seed(0)
    inputs, targets = torch.randn(100, 30), torch.randn(100, 4)
    expected = torch.linalg.solve(inputs.T @ inputs + 10 * torch.eye(30), inputs.T @ targets)
    torch.testing.assert_close(ridge_regression(inputs, targets, 10), expected, atol=1e-4, rtol=0)
