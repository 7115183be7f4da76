// OpenMP: a parallel region for each loop, in which each thread has one piece unless the work is uneven.
#include "programs.hpp"

// Declared here because clang-tidy cannot find GCC's `omp.h`.
extern "C" {
void omp_set_num_threads(int count);
int omp_get_thread_num();
int omp_get_num_threads();
}

namespace {

struct Group {
    template <class Body> static void run(Body /*body*/) {}
    static void wait() {}
};

class OpenMp {
public:
    explicit OpenMp(uint32_t workers) { omp_set_num_threads(static_cast<int>(workers)); }

    template <class Action> static void inside(Action action) { action(); }

    static Group group() { throw bench::Unsupported("its tasks are in the tasks suite"); }

    template <class Piece> static void for_each(size_t count, Piece piece) {
#pragma omp parallel
        piece(start(count, 0), start(count, 1));
    }

    template <class Piece> static void for_each_uneven(size_t count, Piece piece) {
#pragma omp parallel for schedule(dynamic)
        for (size_t i = 0; i < count; ++i) {
            piece(i, i + 1);
        }
    }

    template <class Piece> static double reduce(size_t count, Piece piece) {
        double sum = 0;
#pragma omp parallel reduction(+ : sum)
        sum = piece(start(count, 0), start(count, 1), 0);
        return sum;
    }

    static void scan(const bench::Numbers & /*in*/, bench::Numbers & /*out*/) {
        throw bench::Unsupported("its driver has no scan");
    }

    static void sort(bench::Numbers & /*values*/) { throw bench::Unsupported("it has no sort"); }

private:
    /// Where the piece of this thread begins, or that of a later one.
    static size_t start(size_t count, size_t later) {
        return count * (static_cast<size_t>(omp_get_thread_num()) + later) /
               static_cast<size_t>(omp_get_num_threads());
    }
};

} // namespace

int main(int argc, char **argv) { return bench::drive<OpenMp>(argc, argv); }
