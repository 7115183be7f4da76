// The four kernels of a tiled Cholesky factorisation, with their LAPACK and BLAS names.
//
// A tile is n x n doubles, column by column. Of a tile on the diagonal only the lower triangle is used.
#pragma once

#include <cmath>
#include <cstddef>
#include <stdexcept>

namespace sample {

/// `column[i] -= a(i, k) * b(row, k)`, for each i from `first` and each k below `depth`.
inline void subtract_products(size_t n, size_t first, size_t depth, const double *a, const double *b,
                              size_t row, double *__restrict column) {
    size_t k = 0;
    // Four columns a pass, because loading and storing `column` is what limits the speed.
    for (; k + 4 <= depth; k += 4) {
        const double *x = a + k * n;
        const double *y = b + k * n + row;
        const double y0 = y[0], y1 = y[n], y2 = y[2 * n], y3 = y[3 * n];
        for (size_t i = first; i < n; ++i) {
            column[i] -= (x[i] * y0 + x[n + i] * y1) + (x[2 * n + i] * y2 + x[3 * n + i] * y3);
        }
    }
    for (; k < depth; ++k) {
        for (size_t i = first; i < n; ++i) {
            column[i] -= a[k * n + i] * b[k * n + row];
        }
    }
}

/// Replaces A by L, where L L' = A.
inline void potrf(size_t n, double *a) {
    for (size_t j = 0; j < n; ++j) {
        double *column = a + j * n;
        subtract_products(n, j, j, a, a, j, column);
        if (!(column[j] > 0)) {
            throw std::domain_error("the matrix is not positive definite");
        }
        const double scale = 1 / std::sqrt(column[j]);
        for (size_t i = j; i < n; ++i) {
            column[i] *= scale;
        }
    }
}

/// Replaces B by X, where X L' = B.
inline void trsm(size_t n, const double *l, double *b) {
    for (size_t j = 0; j < n; ++j) {
        double *column = b + j * n;
        subtract_products(n, 0, j, b, l, j, column);
        const double scale = 1 / l[j * n + j];
        for (size_t i = 0; i < n; ++i) {
            column[i] *= scale;
        }
    }
}

/// C -= A A'
inline void syrk(size_t n, const double *a, double *c) {
    for (size_t j = 0; j < n; ++j) {
        subtract_products(n, j, n, a, a, j, c + j * n);
    }
}

/// C -= A B'
inline void gemm(size_t n, const double *a, const double *b, double *c) {
    for (size_t j = 0; j < n; ++j) {
        subtract_products(n, 0, n, a, b, j, c + j * n);
    }
}

} // namespace sample
