// Taskflow: task groups, and its algorithms with their default partitioner.
#include "programs.hpp"

#include <taskflow/taskflow.hpp>
// These need the one above.
#include <taskflow/algorithm/for_each.hpp>
#include <taskflow/algorithm/reduce.hpp>
#include <taskflow/algorithm/scan.hpp>
#include <taskflow/algorithm/sort.hpp>

namespace {

using Range = tf::IndexRange<size_t>;

struct Group {
    template <class Body> void run(Body body) { group.silent_async(body); }
    void wait() { group.corun(); }

    tf::TaskGroup group;
};

class Taskflow {
public:
    explicit Taskflow(uint32_t workers) : executor_(workers) {}

    template <class Action> void inside(Action action) { executor_.async(action).get(); }

    Group group() { return {executor_.task_group()}; }

    template <class Piece> void for_each(size_t count, Piece piece) {
        run([&](tf::Taskflow &flow) {
            flow.for_each_by_index(Range(0, count, 1),
                                   [piece](Range range) { piece(range.begin(), range.end()); });
        });
    }

    template <class Piece> void for_each_uneven(size_t count, Piece piece) { for_each(count, piece); }

    template <class Piece> double reduce(size_t count, Piece piece) {
        double sum = 0;
        const auto add = [piece](Range range, std::optional<double> before) {
            return piece(range.begin(), range.end(), before.value_or(0));
        };
        run([&](tf::Taskflow &flow) {
            flow.reduce_by_index(Range(0, count, 1), sum, add, std::plus<double>());
        });
        return sum;
    }

    void scan(const bench::Numbers &in, bench::Numbers &out) {
        run([&](tf::Taskflow &flow) {
            flow.inclusive_scan(in.begin(), in.end(), out.begin(), std::plus<uint32_t>());
        });
    }

    void sort(bench::Numbers &values) {
        run([&](tf::Taskflow &flow) { flow.sort(values.begin(), values.end()); });
    }

private:
    template <class Build> void run(Build build) {
        tf::Taskflow flow;
        build(flow);
        if (executor_.this_worker_id() < 0) {
            executor_.run(flow).get();
        } else {
            executor_.corun(flow);
        }
    }

    tf::Executor executor_;
};

} // namespace

int main(int argc, char **argv) { return bench::drive<Taskflow>(argc, argv); }
