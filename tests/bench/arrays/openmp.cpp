// OpenMP: `depend` clauses on the cells. The submitting thread is one of the team.
#include "cases.hpp"

namespace {

void body(const bench::Workload *workload, const bench::Step *step) {
    void *cells[4];
    for (uint32_t i = 0; i < step->count; ++i) {
        cells[i] = workload->cell(step->cells[i]);
    }
    step->run(*step, cells);
}

class OpenMp final : public bench::DataRuntime {
public:
    explicit OpenMp(uint32_t workers) : workers_(workers) {}

    void enter(const std::function<void()> &action) override {
#pragma omp parallel num_threads(workers_)
#pragma omp master
        action();
    }

    void run(const bench::Workload &workload) override {
        const bench::Workload *const shared = &workload;
        [[maybe_unused]] char *const base = workload.base;
        [[maybe_unused]] const size_t bytes = workload.cell_bytes;
        for (const bench::Step &each : workload.steps) {
            const bench::Step *const step = &each;
            [[maybe_unused]] const uint32_t *const at = step->cells;
            [[maybe_unused]] const uint32_t count = step->count;
#pragma omp task depend(iterator(uint32_t i = 1 : count), in : base[at[i] * bytes]) \
    depend(inout : base[at[0] * bytes])
            body(shared, step);
        }
#pragma omp taskwait
    }

private:
    uint32_t workers_;
};

} // namespace

int main(int argc, char **argv) {
    return bench::drive(argc, argv, [](uint32_t workers) { return std::make_unique<OpenMp>(workers); });
}
