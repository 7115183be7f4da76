// oneTBB: a task group with `set_task_order`. The submitting thread is one of the workers.
#include "runtime.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

namespace {

class OneTbb final : public bench::Runtime {
public:
    explicit OneTbb(uint32_t workers)
        : limit_(tbb::global_control::max_allowed_parallelism, workers), arena_(static_cast<int>(workers)) {}
    ~OneTbb() noexcept override = default;

    void enter(const std::function<void()> &action) override { arena_.execute(action); }

    void prepare(bench::Job &job) override { handles_.assign(job.graph().window(), {}); }

    void submit(bench::Job &job) override {
        const bench::Graph &graph = job.graph();
        for (uint32_t task = 0; task < graph.size(); ++task) {
            tbb::task_handle handle = group_.defer([&job, task] { job.run(task); });
            for (const uint32_t dependency : graph.dependencies(task)) {
                tbb::task_group::set_task_order(handles_[graph.place(dependency)], handle);
            }
            if (graph.has_dependents(task)) {
                handles_[graph.place(task)] = handle;
            }
            group_.run(std::move(handle));
        }
    }

    void wait() override { group_.wait(); }

    uint64_t fibonacci(uint32_t n) override {
        if (n < 2) {
            return n;
        }
        uint64_t left = 0;
        tbb::task_group group;
        group.run([this, &left, n] { left = fibonacci(n - 1); });
        const uint64_t right = fibonacci(n - 2);
        group.wait();
        return left + right;
    }

private:
    tbb::global_control limit_;
    tbb::task_arena arena_;
    alignas(128) tbb::task_group group_;
    alignas(128) std::vector<tbb::task_completion_handle> handles_;
};

} // namespace

int main(int argc, char **argv) { return bench::drive<OneTbb>(argc, argv); }
