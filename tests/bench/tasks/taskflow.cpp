// Taskflow: dependent asynchronous tasks, and task groups for recursion.
#include "runtime.hpp"

#include <taskflow/taskflow.hpp>

namespace {

/// Walks the handles of a task's dependencies in place: a copy would cost two atomic updates.
struct HandleIterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = tf::AsyncTask;
    using difference_type = std::ptrdiff_t;
    using pointer = tf::AsyncTask *;
    using reference = tf::AsyncTask &;

    const uint32_t *dependency;
    const bench::Graph *graph;
    tf::AsyncTask *handles;

    reference operator*() const { return handles[graph->place(*dependency)]; }
    bool operator==(const HandleIterator &other) const { return dependency == other.dependency; }
    HandleIterator &operator++() {
        ++dependency;
        return *this;
    }
    HandleIterator operator++(int) { return {dependency++, graph, handles}; }
};

class Taskflow final : public bench::Runtime {
public:
    explicit Taskflow(uint32_t workers) : executor_(workers) {}

    void prepare(bench::Job &job) override { handles_.assign(job.graph().window(), {}); }

    void submit(bench::Job &job) override {
        const bench::Graph &graph = job.graph();
        for (uint32_t task = 0; task < graph.size(); ++task) {
            const auto body = [&job, task] { job.run(task); };
            const bench::Dependencies needs = graph.dependencies(task);
            if (needs.size() == 0 && !graph.has_dependents(task)) {
                executor_.silent_async(body);
                continue;
            }
            tf::AsyncTask handle =
                executor_.silent_dependent_async(body, HandleIterator{needs.begin(), &graph, handles_.data()},
                                                 HandleIterator{needs.end(), &graph, handles_.data()});
            if (graph.has_dependents(task)) {
                handles_[graph.place(task)] = std::move(handle);
            }
        }
    }

    void wait() override { executor_.wait_for_all(); }

    uint64_t fibonacci(uint32_t n) override {
        return executor_.async([this, n] { return recurse(n); }).get();
    }

private:
    uint64_t recurse(uint32_t n) {
        if (n < 2) {
            return n;
        }
        // Sixteen bytes of captures fit in a std::function without an allocation.
        uint64_t left = n - 1;
        tf::TaskGroup group = executor_.task_group();
        group.silent_async([this, &left] { left = recurse(static_cast<uint32_t>(left)); });
        const uint64_t right = recurse(n - 2);
        group.corun();
        return left + right;
    }

    tf::Executor executor_;
    std::vector<tf::AsyncTask> handles_;
};

} // namespace

int main(int argc, char **argv) { return bench::drive<Taskflow>(argc, argv); }
