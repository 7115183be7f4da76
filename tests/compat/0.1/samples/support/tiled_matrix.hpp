// A symmetric positive definite matrix in tiles, the steps that factor it, and a check of the result.
#pragma once

#include "tile_kernels.hpp"

#include <string>
#include <vector>

namespace sample {

/// Holds the tiles on and below the diagonal. The identity pads the matrix to a whole number of tiles.
class TiledMatrix {
public:
    TiledMatrix(size_t size, size_t tile_size)
        : size_(size), tile_size_(tile_size), tiles_((size + tile_size - 1) / tile_size),
          values_(tiles_ * (tiles_ + 1) / 2 * tile_size * tile_size) {
        for (size_t column = 0; column < tiles_ * tile_size; ++column) {
            for (size_t row = column; row < tiles_ * tile_size; ++row) {
                values_[index(row, column)] = row < size ? original(row, column) : row == column;
            }
        }
    }

    /// How many tiles there are along a side.
    [[nodiscard]] size_t tiles() const { return tiles_; }
    [[nodiscard]] size_t tile_size() const { return tile_size_; }
    [[nodiscard]] size_t tile_bytes() const { return tile_size_ * tile_size_ * sizeof(double); }
    /// The tiles lie one after another, in the order of their numbers.
    [[nodiscard]] static size_t tile_number(size_t i, size_t j) { return i * (i + 1) / 2 + j; }
    [[nodiscard]] size_t tile_count() const { return tile_number(tiles_, 0); }
    [[nodiscard]] double *tile(size_t i, size_t j) { return &values_[index(i * tile_size_, j * tile_size_)]; }

    [[nodiscard]] size_t step_count() const { return tiles_ * (tiles_ + 1) * (tiles_ + 2) / 6; }

    /// The step's kernel and indices, such as "gemm(3, 2, 0)".
    static std::string step_name(size_t i, size_t j, size_t k) {
        const std::string kernel = k == j ? (i == j ? "potrf" : "trsm") : (i == j ? "syrk" : "gemm");
        return kernel + '(' + std::to_string(i) + ", " + std::to_string(j) + ", " + std::to_string(k) + ')';
    }

    /// Calls `visit(i, j, k)` for every step, in an order in which they can run one by one.
    template <class Visit> void for_each_step(Visit visit) const {
        for (size_t k = 0; k < tiles_; ++k) {
            for (size_t j = k; j < tiles_; ++j) {
                for (size_t i = j; i < tiles_; ++i) {
                    visit(i, j, k);
                }
            }
        }
    }

    /// Does step k on tile (i, j), for k <= j <= i. Step j is that tile's last.
    void step(size_t i, size_t j, size_t k) { step(i, j, k, tile(i, j), tile(i, k), tile(j, k)); }

    /// The same on tiles (i, j), (i, k) and (j, k), wherever they are. Some of the three may be one tile.
    /// Never inlined, so that every run that is timed uses the same machine code.
    [[gnu::noinline]] void step(size_t i, size_t j, size_t k, double *ij, const double *ik,
                                const double *jk) const {
        if (k == j && i == j) {
            potrf(tile_size_, ij);
        } else if (k == j) {
            trsm(tile_size_, jk, ij);
        } else if (i == j) {
            syrk(tile_size_, ik, ij);
        } else {
            gemm(tile_size_, ik, jk, ij);
        }
    }

    /// Once this holds the factor L of the original A: |Ax - LL'x| / |Ax|, for an irregular vector x.
    [[nodiscard]] double residual() const {
        std::vector<double> x(size_), ax(size_), llx(size_);
        for (size_t row = 0; row < size_; ++row) {
            x[row] = 2 + std::sin(static_cast<double>(row * row));
        }
        for (size_t column = 0; column < size_; ++column) {
            double lx = 0;
            for (size_t row = column; row < size_; ++row) {
                lx += values_[index(row, column)] * x[row];
            }
            for (size_t row = 0; row < size_; ++row) {
                ax[row] += original(row, column) * x[column];
                llx[row] += row < column ? 0 : values_[index(row, column)] * lx;
            }
        }
        double error = 0, norm = 0;
        for (size_t row = 0; row < size_; ++row) {
            error = std::hypot(error, ax[row] - llx[row]);
            norm = std::hypot(norm, ax[row]);
        }
        return error / norm;
    }

    bool operator==(const TiledMatrix &other) const { return values_ == other.values_; }

private:
    static double original(size_t row, size_t column) {
        return 1 / static_cast<double>(1 + (row > column ? row - column : column - row));
    }

    [[nodiscard]] size_t index(size_t row, size_t column) const {
        const size_t n = tile_size_, i = row / n, j = column / n;
        return (tile_number(i, j) * n + column % n) * n + row % n;
    }

    size_t size_, tile_size_, tiles_;
    std::vector<double> values_;
};

} // namespace sample
