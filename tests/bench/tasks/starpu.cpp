// StarPU: explicit dependencies between tasks, on CPU workers under its default scheduler.
#include "runtime.hpp"

#include "../support/starpu.hpp"

namespace {

bench::JobByPointer current;

using bench::require;

class StarPu final : public bench::Runtime {
public:
    explicit StarPu(uint32_t workers) {
        bench::start_starpu(workers);
        starpu_codelet_init(&codelet_);
        codelet_.cpu_funcs[0] = [](void **, void *argument) { current.run(argument); };
    }
    ~StarPu() override {
        destroy_tasks();
        starpu_shutdown();
    }

    void prepare(bench::Job &job) override {
        current.set(job);
        destroy_tasks();
        kept_.assign(job.graph().size(), nullptr);
    }

    void submit(bench::Job &job) override {
        const bench::Graph &graph = job.graph();
        for (uint32_t number = 0; number < graph.size(); ++number) {
            starpu_task *const task = starpu_task_create();
            task->cl = &codelet_;
            task->cl_arg = current.argument(number);
            if (graph.has_dependents(number)) {
                task->destroy = 0;
                kept_[number] = task;
            }
            needs_.clear();
            for (const uint32_t dependency : graph.dependencies(number)) {
                needs_.push_back(kept_[dependency]);
            }
            starpu_task_declare_deps_array(task, static_cast<unsigned>(needs_.size()), needs_.data());
            require(starpu_task_submit(task));
        }
    }

    /// Its scheduler places every task, and reserves nothing for one without data.
    void place_tasks(uint32_t /*share*/) override {}

    void wait() override { require(starpu_task_wait_for_all()); }

    uint64_t fibonacci(uint32_t /*n*/) override { throw bench::Unsupported("a task may not wait"); }

private:
    void destroy_tasks() {
        for (starpu_task *task : kept_) {
            if (task != nullptr) {
                starpu_task_destroy(task);
            }
        }
    }

    starpu_codelet codelet_{};
    /// A task that others name must outlive their submission, and cannot be freed before it ends.
    std::vector<starpu_task *> kept_;
    std::vector<starpu_task *> needs_;
};

} // namespace

int main(int argc, char **argv) { return bench::drive<StarPu>(argc, argv); }
