"""The least-squares support vector machine, with a bias term and an RBF kernel.

For labels y of ±1, the kernel matrix K and a ridge r, it solves

    [ 0   1'     ] [ b ]   [ 0 ]
    [ 1   K + rI ] [ a ] = [ y ]

and predicts the sign of k(x)'a + b.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel


def solve_for_ridges(kernel, y, ridges):
    """Return a, b and the leave-one-out outputs for each ridge, by one eigh."""
    values, vectors = np.linalg.eigh(kernel)
    inverse = 1 / (values[:, None] + ridges)
    from_y = vectors @ (inverse * (y @ vectors)[:, None])
    from_ones = vectors @ (inverse * vectors.sum(axis=0)[:, None])
    bias = from_y.sum(axis=0) / from_ones.sum(axis=0)
    dual = from_y - bias * from_ones
    # Leaving a row out moves its output by a over the diagonal of the system's inverse.
    diagonal = vectors**2 @ inverse - from_ones**2 / from_ones.sum(axis=0)
    return dual, bias, y[:, None] - dual / diagonal


class LSSVM(ClassifierMixin, BaseEstimator):
    def __init__(self, gamma=1.0, ridge=1.0):
        self.gamma = gamma
        self.ridge = ridge

    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError("An LS-SVM needs exactly two classes.")
        self.rows_, kernel = X, rbf_kernel(X, gamma=self.gamma)
        dual, bias, _ = solve_for_ridges(
            kernel, 2.0 * codes - 1, np.array([self.ridge])
        )
        self.dual_, self.bias_ = dual[:, 0], bias[0]
        return self

    def decision_function(self, X):
        return rbf_kernel(X, self.rows_, gamma=self.gamma) @ self.dual_ + self.bias_

    def predict(self, X):
        return self.classes_[(self.decision_function(X) > 0).astype(int)]
