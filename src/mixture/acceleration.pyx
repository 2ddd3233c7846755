"""Quasi-Newton steps between mixtures.

A step is measured in the frame of the mixture that it leaves: log weights, whitened means, and
the triangular T with U = U_new T (its diagonal as logs), all scaled by sqrt(weight). There the
complete-data information is the identity, so EM's step is the gradient, and units drop out.
"""
cimport cython
from libc.math cimport exp, fabs, log, sqrt
from libcpp.vector cimport vector

from triangular cimport *

import numpy as np


@cython.final
cdef class Frame:
    """Coordinates about a mixture. `factors` has a line for each component, or one for all."""
    cdef const double[::1] weights
    cdef const double[:, ::1] means, factors
    cdef bint matrices
    cdef Py_ssize_t k, d, size

    def __cinit__(
        self, bint matrices, const double[::1] weights, const double[:, ::1] means,
        const double[:, ::1] factors,
    ):
        self.matrices, self.weights, self.means, self.factors = matrices, weights, means, factors
        self.k, self.d = means.shape[0], means.shape[1]
        self.size = weights.shape[0] + self.k * self.d + factors.shape[0] * (
            self.d * (self.d + 1) // 2 if matrices else factors.shape[1]
        )

    cdef inline const double* factor(self, Py_ssize_t c) noexcept:
        return &self.factors[c % self.factors.shape[0], 0]

    cdef inline double share(self, Py_ssize_t c) noexcept:
        """The square root of the information in one entry of line c of the factors."""
        cdef double weight = self.weights[c] if self.factors.shape[0] == self.k else 1
        return sqrt(weight if self.matrices else weight * self.d / self.factors.shape[1])

    def step_to(
        self, const double[::1] weights, const double[:, ::1] means, const double[:, ::1] factors
    ):
        """The coordinates of another mixture."""
        step_out = np.zeros(self.size)
        cdef double[::1] step = step_out
        cdef double* out = &step[0]
        cdef Py_ssize_t c, i, j, d = self.d, width = factors.shape[1]
        cdef vector[double] ratio = vector[double](width)
        cdef double gap, share
        for c in range(weights.shape[0]):
            if weights[c] > 0 < self.weights[c]:
                out[c] = sqrt(self.weights[c]) * log(weights[c] / self.weights[c])
        out += weights.shape[0]
        for c in range(self.k):
            for i in range(d):
                gap = sqrt(self.weights[c]) * (means[c, i] - self.means[c, i])
                if self.matrices:
                    subtract_multiple(out + i, -gap, self.factor(c) + i * d + i, d - i)
                else:
                    out[i] = gap * self.factor(c)[i % width]
            out += d
        for c in range(factors.shape[0]):
            share = self.share(c)
            if not self.matrices:
                for i in range(width):
                    out[i] = share * sqrt(2.0) * log(self.factors[c, i] / factors[c, i])
                out += width
                continue
            ratio.assign(self.factor(c), self.factor(c) + width)
            divide(&factors[c, 0], ratio.data(), d)
            for i in range(d):
                out[0] = share * sqrt(2.0) * log(ratio[i * d + i])
                for j in range(1, d - i):
                    out[j] = share * ratio[i * d + i + j]
                out += d - i
        return step_out

    def follow(self, const double[::1] step):
        """The (weights, means, factors) at these coordinates; None if they are out of range."""
        cdef Py_ssize_t c, i, j, d = self.d, width = self.factors.shape[1]
        weights_out, means_out = np.empty(self.weights.shape[0]), np.empty((self.k, d))
        factors_out = np.empty((self.factors.shape[0], width))
        cdef double[::1] weights = weights_out
        cdef double[:, ::1] means = means_out, factors = factors_out
        cdef const double* given = &step[0]
        cdef vector[double] ratio = vector[double](width), gap = vector[double](d)
        cdef double* line
        cdef double share, mass = 0
        for c in range(weights.shape[0]):
            share = sqrt(self.weights[c])
            weights[c] = self.weights[c] * exp(given[c] / share) if share > 0 else 0
            mass += weights[c]
        for c in range(weights.shape[0]):
            weights[c] /= mass
        given += weights.shape[0]
        for c in range(self.k):
            gap.assign(given, given + d)
            for i in range(d):
                gap[i] /= self.factor(c)[i * d + i if self.matrices else i % width]
                if self.matrices:
                    subtract_multiple(
                        gap.data() + i + 1, gap[i], self.factor(c) + i * d + i + 1, d - i - 1
                    )
                means[c, i] = self.means[c, i] + gap[i] / sqrt(self.weights[c])
            given += d
        for c in range(factors.shape[0]):
            share = self.share(c)
            if not self.matrices:
                for i in range(width):
                    factors[c, i] = self.factors[c, i] * exp(-given[i] / (share * sqrt(2.0)))
                given += width
                continue
            for i in range(d):
                ratio[i * d + i] = exp(given[0] / (share * sqrt(2.0)))
                for j in range(1, d - i):
                    ratio[i * d + i + j] = given[j] / share
                given += d - i
            for i in range(d):  # U_new = U inverse(T), a row at a time
                line = &factors[c, i * d]
                for j in range(d):
                    line[j] = self.factors[c, i * d + j]
                for j in range(i, d):
                    line[j] /= ratio[j * d + j]
                    subtract_multiple(
                        line + j + 1, line[j], ratio.data() + j * d + j + 1, d - j - 1
                    )
        if self.in_range(weights, factors):
            return weights_out, means_out, factors_out

    cdef bint in_range(self, const double[::1] weights, const double[:, ::1] factors) noexcept:
        cdef Py_ssize_t c, i, width = factors.shape[1], between = self.d + 1 if self.matrices else 1
        cdef bint sound = True
        for c in range(weights.shape[0]):
            sound &= weights[c] > 0
        for c in range(factors.shape[0]):
            for i in range(width):
                sound &= fabs(factors[c, i]) < 1e145
            for i in range(min(width, self.d)):
                sound &= factors[c, i * between] > 1e-145
        return sound


cdef double dot(const double* a, const double* b, Py_ssize_t n) noexcept:
    cdef double sums[8]
    cdef Py_ssize_t i, j, whole = n - n % 8
    for j in range(8):
        sums[j] = a[whole + j] * b[whole + j] if whole + j < n else 0
    for i in range(0, whole, 8):
        for j in range(8):
            sums[j] += a[i + j] * b[i + j]
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]


def squared_length(const double[::1] step):
    return dot(&step[0], &step[0], step.shape[0])


@cython.final
cdef class Curvature:
    """The last few steps and what each did to the gradient: L-BFGS (Nocedal 1980)."""
    cdef vector[vector[double]] steps, changes
    cdef vector[double] products
    cdef size_t memory

    def __cinit__(self, size_t memory):
        self.memory = memory

    def forget(self):
        self.steps.clear()
        self.changes.clear()
        self.products.clear()

    def learn(self, const double[::1] step, const double[::1] change, double flattest):
        """Remember a step and the gradient's fall, with the curvature raised to `flattest`."""
        cdef Py_ssize_t n = step.shape[0]
        cdef double length = dot(&step[0], &step[0], n), product = dot(&step[0], &change[0], n)
        if not length > 0:
            return
        if self.steps.size() == self.memory:
            self.steps.erase(self.steps.begin())
            self.changes.erase(self.changes.begin())
            self.products.erase(self.products.begin())
        self.steps.resize(self.steps.size() + 1)
        self.changes.resize(self.steps.size())
        self.steps.back().assign(&step[0], &step[0] + n)
        self.changes.back().assign(&change[0], &change[0] + n)
        if product < flattest * length:
            subtract_multiple(self.changes.back().data(), product / length - flattest, &step[0], n)
        self.products.push_back(max(product, flattest * length))

    def direction(self, const double[::1] gradient, double stretch):
        """The two-loop recursion, from `stretch` times the identity."""
        cdef Py_ssize_t i, n = gradient.shape[0], count = self.steps.size()
        step_out = np.empty(n)
        cdef double[::1] step = step_out
        cdef vector[double] along = vector[double](count)
        step[:] = gradient
        for i in range(count - 1, -1, -1):
            along[i] = dot(self.steps[i].data(), &step[0], n) / self.products[i]
            subtract_multiple(&step[0], along[i], self.changes[i].data(), n)
        for i in range(n):
            step[i] *= stretch
        for i in range(count):
            along[i] -= dot(self.changes[i].data(), &step[0], n) / self.products[i]
            subtract_multiple(&step[0], -along[i], self.steps[i].data(), n)
        return step_out
