// StarPU: explicit dependencies between tasks, on CPU workers under its default scheduler.
#include "runtime.hpp"

#include <cstdlib>
#include <filesystem>
#include <starpu.h>

namespace {

bench::JobByPointer current;

void require(int status) {
    if (status != 0) {
        throw std::runtime_error("StarPU returned " + std::to_string(status));
    }
}

class StarPu final : public bench::Runtime {
public:
    explicit StarPu(uint32_t workers) {
        // Its calibration files go beside the driver, and its workers stay on the allowed cores.
        const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
        setenv("STARPU_HOME", folder.c_str(), 0);
        setenv("STARPU_WORKERS_GETBIND", "1", 0);
        setenv("STARPU_SILENT", "1", 0);
        starpu_conf settings{};
        require(starpu_conf_init(&settings));
        settings.ncpus = static_cast<int>(workers);
        settings.ncuda = 0;
        settings.nopencl = 0;
        require(starpu_init(&settings));
        if (starpu_cpu_worker_get_count() != workers) {
            starpu_shutdown();
            throw bench::Unsupported("this build allows at most " + std::to_string(STARPU_MAXCPUS) +
                                     " workers");
        }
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
