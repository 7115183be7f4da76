// Taskflow: a static graph that is run again, with a condition task for the loop.
#include "workload.hpp"

#include <taskflow/taskflow.hpp>

namespace {

bench::Report measure(bench::Workload &work) {
    tf::Executor executor(work.workers);
    tf::Taskflow graph;
    // A task that stands for a whole layer.
    tf::Task first;
    tf::Task last;
    if (work.width > 1) {
        first = last = graph.placeholder();
    }
    for (uint32_t layer = 0; layer < work.layers; ++layer) {
        tf::Task end = work.width > 1 ? graph.placeholder() : tf::Task();
        for (uint32_t column = 0; column < work.width; ++column) {
            tf::Task task = graph.emplace(work.body(layer * work.width + column));
            if (last.empty()) {
                first = task;
            } else {
                last.precede(task);
            }
            if (work.width > 1) {
                task.precede(end);
            } else {
                end = task;
            }
        }
        last = end;
    }
    uint32_t done = 0;
    if (work.iterations > 1) {
        graph.emplace([&] { done = 0; }).precede(first);
        graph.emplace([&] { return ++done < work.iterations ? 0 : 1; }).succeed(last).precede(first);
    }
    return work.measure([&] { executor.run(graph).wait(); });
}

} // namespace

int main(int argc, char **argv) { return bench::drive(argc, argv, false, measure); }
