// StarPU: a data handle for each cell, on CPU workers under its default scheduler.
#include "cases.hpp"

#include "../support/starpu.hpp"

namespace {

void body(void **buffers, void *arg) {
    const auto &step = *static_cast<const bench::Step *>(arg);
    void *cells[4];
    for (uint32_t i = 0; i < step.count; ++i) {
        cells[i] = reinterpret_cast<void *>(STARPU_VARIABLE_GET_PTR(buffers[i]));
    }
    step.run(step, cells);
}

class StarPu final : public bench::DataRuntime {
public:
    explicit StarPu(uint32_t workers) {
        bench::start_starpu(workers);
        starpu_codelet_init(&codelet_);
        codelet_.cpu_funcs[0] = body;
        codelet_.nbuffers = STARPU_VARIABLE_NBUFFERS;
    }
    ~StarPu() override { starpu_shutdown(); }

    void attach(const bench::Workload &workload) override {
        handles_.resize(workload.num_cells);
        for (size_t cell = 0; cell < workload.num_cells; ++cell) {
            starpu_variable_data_register(&handles_[cell], STARPU_MAIN_RAM,
                                          reinterpret_cast<uintptr_t>(workload.cell(cell)),
                                          workload.cell_bytes);
        }
    }

    void run(const bench::Workload &workload) override {
        for (const bench::Step &step : workload.steps) {
            starpu_task *const task = starpu_task_create();
            task->cl = &codelet_;
            task->cl_arg = const_cast<bench::Step *>(&step);
            task->nbuffers = static_cast<int>(step.count);
            for (uint32_t i = 0; i < step.count; ++i) {
                task->handles[i] = handles_[step.cells[i]];
                task->modes[i] = STARPU_R;
            }
            task->modes[0] = step.reads_target ? STARPU_RW : STARPU_W;
            bench::require(starpu_task_submit(task));
        }
        bench::require(starpu_task_wait_for_all());
    }

    void detach() override {
        for (starpu_data_handle_t handle : handles_) {
            starpu_data_unregister(handle);
        }
    }

private:
    starpu_codelet codelet_{};
    std::vector<starpu_data_handle_t> handles_;
};

} // namespace

int main(int argc, char **argv) {
    return bench::drive(argc, argv, [](uint32_t workers) { return std::make_unique<StarPu>(workers); });
}
