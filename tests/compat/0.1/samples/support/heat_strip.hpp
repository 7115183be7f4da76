// One rank's rows of a square plate whose border is kept at 0, and the explicit step of the heat equation.
#pragma once

#include <cstddef>
#include <cstring>
#include <vector>

namespace sample {

/// Its own rows are 1 to `rows()`. Rows 0 and `rows() + 1` are halos: copies of its neighbours' nearest.
class HeatStrip {
public:
    HeatStrip(int size, int rank, int ranks)
        : size_(size), first_(start(size, rank, ranks)), rows_(start(size, rank + 1, ranks) - first_),
          cells_(2 * (rows_ + size_t{2}) * (size + 2)) {
        for (int i = 1; i <= rows_; ++i) {
            for (int j = 0; j < size; ++j) {
                row(0, i)[j] = 1 + ((first_ + i) * 37 + j * 11) % 101;
            }
        }
    }

    [[nodiscard]] int size() const { return size_; }
    [[nodiscard]] int rows() const { return rows_; }

    /// The `size()` cells of a row after `step` steps. Steps that are two apart share their memory.
    [[nodiscard]] double *row(int step, int index) {
        return &cells_[(step % 2 * (rows_ + size_t{2}) + index) * (size_ + 2) + 1];
    }

    /// Takes the rows from `begin` up to `end` from `step` to the next.
    void advance(int step, int begin, int end) {
        for (int i = begin; i < end; ++i) {
            const double *up = row(step, i - 1);
            const double *old = row(step, i);
            const double *down = row(step, i + 1);
            double *__restrict next = row(step + 1, i);
            for (int j = 0; j < size_; ++j) {
                next[j] = old[j] + 0.2 * (up[j] + down[j] + old[j - 1] + old[j + 1] - 4 * old[j]);
            }
        }
    }

    /// Whether the strip has, bit for bit, what one thread gets for the whole plate after `steps`.
    [[nodiscard]] bool equals_serial(int steps) {
        HeatStrip whole(size_, 0, 1);
        for (int step = 0; step < steps; ++step) {
            whole.advance(step, 1, size_ + 1);
        }
        const size_t bytes = (rows_ * (size_ + size_t{2}) - 2) * sizeof(double);
        return std::memcmp(static_cast<void *>(row(steps, 1)), whole.row(steps, first_ + 1), bytes) == 0;
    }

private:
    static int start(int size, int rank, int ranks) { return static_cast<int>(1LL * size * rank / ranks); }

    int size_;
    int first_;
    int rows_;
    std::vector<double> cells_;
};

} // namespace sample
