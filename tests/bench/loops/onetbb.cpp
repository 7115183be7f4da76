// oneTBB, with its default partitioner. The calling thread is one of the workers.
#include "programs.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/parallel_scan.h>
#include <oneapi/tbb/parallel_sort.h>
#include <oneapi/tbb/task_group.h>

namespace {

using Range = tbb::blocked_range<size_t>;

struct Group {
    template <class Body> void run(Body body) { group.run(body); }
    void wait() { group.wait(); }

    tbb::task_group group;
};

class OneTbb {
public:
    explicit OneTbb(uint32_t workers) : limit_(tbb::global_control::max_allowed_parallelism, workers) {}

    template <class Action> static void inside(Action action) { action(); }

    static Group group() { return {}; }

    template <class Piece> static void for_each(size_t count, Piece piece) {
        tbb::parallel_for(Range(0, count),
                          [piece](const Range &range) { piece(range.begin(), range.end()); });
    }

    template <class Piece> static void for_each_uneven(size_t count, Piece piece) { for_each(count, piece); }

    template <class Piece> static double reduce(size_t count, Piece piece) {
        const auto add = [piece](const Range &range, double sum) {
            return piece(range.begin(), range.end(), sum);
        };
        return tbb::parallel_reduce(Range(0, count), 0.0, add, std::plus());
    }

    static void scan(const bench::Numbers &in, bench::Numbers &out) {
        const auto add = [&](const Range &range, uint32_t sum, bool is_final) {
            const uint32_t *const first = in.data() + range.begin();
            if (!is_final) {
                return std::accumulate(first, first + range.size(), sum);
            }
            return std::inclusive_scan(first, first + range.size(), out.data() + range.begin(), std::plus(),
                                       sum)[-1];
        };
        tbb::parallel_scan(Range(0, in.size()), 0U, add, std::plus());
    }

    static void sort(bench::Numbers &values) { tbb::parallel_sort(values.begin(), values.end()); }

private:
    tbb::global_control limit_;
};

} // namespace

int main(int argc, char **argv) { return bench::drive<OneTbb>(argc, argv); }
