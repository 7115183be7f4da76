// A graph, the body that its tasks run in every runtime, and the check of their results.
#pragma once

#include "graph.hpp"

#include <functional>

namespace bench {

/// Aligned so that workers, which only read it, share no cache line with the submitter's writes.
class alignas(128) Job {
public:
    /// Runs the graph serially for the right results. `steps` lengthens the body.
    Job(Graph graph, uint32_t steps);

    /// The body: hashes the results of the task's dependencies into its own.
    void run(uint32_t task);

    /// Throws unless each task ran once, after its dependencies. Readies the job for another run.
    void check();

    const Graph &graph() const { return graph_; }
    uint64_t *results() { return results_.data(); }
    double serial_ns() const { return serial_ns_; }

    /// Has every task without dependencies call `hook` first.
    void before_roots(std::function<void()> hook) { before_roots_ = std::move(hook); }

private:
    Graph graph_;
    uint32_t steps_;
    std::vector<uint64_t> results_;
    std::vector<uint64_t> expected_;
    std::function<void()> before_roots_;
    double serial_ns_ = 0;
};

/// Lets a runtime whose tasks carry a single pointer run a job without allocating.
class alignas(128) JobByPointer {
public:
    void set(Job &job) { job_ = &job; }
    void *argument(uint32_t task) const { return job_->results() + task; }
    void run(void *argument) const {
        job_->run(static_cast<uint32_t>(static_cast<uint64_t *>(argument) - job_->results()));
    }

private:
    Job *job_ = nullptr;
};

} // namespace bench
