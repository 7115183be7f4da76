// OpenMP: tasks with `depend` clauses. The submitting thread is one of the team.
#include "runtime.hpp"

namespace {

class OpenMp final : public bench::Runtime {
public:
    explicit OpenMp(uint32_t workers) : workers_(workers) {}

    void enter(const std::function<void()> &action) override {
#pragma omp parallel num_threads(workers_)
#pragma omp master
        action();
    }

    void prepare(bench::Job & /*job*/) override {}

    void submit(bench::Job &job) override {
        const bench::Graph &graph = job.graph();
        bench::Job *const shared = &job;
        [[maybe_unused]] uint64_t *const results = job.results();
        for (uint32_t task = 0; task < graph.size(); ++task) {
            [[maybe_unused]] const uint32_t *const needs = graph.dependencies(task).begin();
            const size_t count = graph.dependencies(task).size();
            if (count == 0 && !graph.has_dependents(task)) {
#pragma omp task
                shared->run(task);
                continue;
            }
#pragma omp task depend(iterator(size_t i = 0 : count), in : results[needs[i]]) depend(out : results[task])
            shared->run(task);
        }
    }

    void wait() override {
#pragma omp taskwait
    }

    void require_unbounded_submission() const override {
        throw bench::Unsupported("the submitter blocks once 64 tasks a thread are pending");
    }

    uint64_t fibonacci(uint32_t n) override {
        if (n < 2) {
            return n;
        }
        uint64_t left = 0;
#pragma omp task shared(left)
        left = fibonacci(n - 1);
        const uint64_t right = fibonacci(n - 2);
#pragma omp taskwait
        return left + right;
    }

private:
    uint32_t workers_;
};

} // namespace

int main(int argc, char **argv) { return bench::drive<OpenMp>(argc, argv); }
