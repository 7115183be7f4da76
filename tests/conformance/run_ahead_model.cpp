// Random graphs of device tasks give the values and outcomes of running them one after another.
#include "conformance/placed.hpp"

using namespace conformance;

namespace {

/// Each task's word becomes a hash of its number and its dependencies' words.
class TaskProgram {
public:
    static constexpr size_t size = 80;

    explicit TaskProgram(uint64_t seed) : random_{seed}, has_failures_(seed % 2 == 0) {
        for (uint32_t i = 0; i < size; ++i) {
            add_task(i);
        }
    }

    bool agrees() {
        bool agrees = true;
        for (size_t i = size; i-- > 0;) {
            const Step &step = steps_[i];
            agrees &=
                outcome(step.task) == step.status && (step.status != TUTTI_OK || words_[i] == step.value);
        }
        drain(scheduler_);
        return agrees && callbacks_due_ == 0;
    }

private:
    enum class Failure { none, in_body, in_stream };

    struct Step {
        std::vector<uint32_t> after;
        Tasks dependencies;
        bool on_host = false;
        tutti_synchronization synchronization = NON_BLOCKING;
        Failure failure = Failure::none;
        bool has_callback = false;
        tutti_task task = 0;
        uint32_t value = 0;
        tutti_status status = TUTTI_OK;
    };

    void add_task(uint32_t index) {
        Step &step = steps_[index];
        step.on_host = random_.below(8) == 0;
        step.synchronization = random_.below(2) == 0 ? NON_BLOCKING : static_cast<int>(random_.below(4));
        step.has_callback = random_.below(6) == 0;
        if (has_failures_ && random_.below(30) == 0) {
            step.failure = step.on_host || random_.below(3) == 0 ? Failure::in_body : Failure::in_stream;
            step.status = TUTTI_TASK_FAILED;
        }
        step.value = index;
        for (size_t count = index == 0 ? 0 : random_.below(4); count > 0; --count) {
            const auto other = static_cast<uint32_t>(index - 1 - random_.below(std::min(index, 8U)));
            step.after.push_back(other);
            step.dependencies.push_back(steps_[other].task);
            step.value = step.value * 31 + steps_[other].value;
            step.status = steps_[other].status == TUTTI_OK ? step.status : TUTTI_DEPENDENCY_FAILED;
        }
        const Placement placement({devices_[random_.below(3)]}, step.synchronization, 0,
                                  200 * random_.below(3));
        const auto body = [this, index](tutti_context *context) { return run(index, context); };
        step.task = spawn(scheduler_, body, step.dependencies, step.on_host ? Options() : placed(placement));
    }

    int32_t run(uint32_t index, tutti_context *context) {
        const Step &step = steps_[index];
        if (step.on_host) {
            words_[index] = index;
            for (const uint32_t other : step.after) {
                words_[index] = words_[index] * 31 + words_[other];
            }
            return step.failure == Failure::in_body ? 1 : 0;
        }
        const StreamView stream = stream_of(context);
        for (size_t i = 0; step.synchronization == USER && i < step.after.size(); ++i) {
            // It gives the outcome of a dependency that has failed since this body started.
            const tutti_status status = tutti_stream_wait_task(stream, step.dependencies[i]);
            CHECK(status == TUTTI_OK || status == steps_[step.after[i]].status);
        }
        stream.launch(kernels_.affine_kernel, 1, {&words_[index], 1U, 0U, index});
        if (step.has_callback || step.failure == Failure::in_stream) {
            ++callbacks_due_;
            stream.callback([this, fails = step.failure == Failure::in_stream](tutti_status) {
                --callbacks_due_;
                return fails ? 1 : 0;
            });
        }
        for (const uint32_t other : step.after) {
            stream.launch(kernels_.combine_kernel, 1, {&words_[index], &words_[other], 1U});
        }
        return step.failure == Failure::in_body ? 1 : 0;
    }

    Random random_;
    bool has_failures_;
    Counter callbacks_due_{0};
    Kernels kernels_;
    Device devices_[3] = {Device(0), Device(target() == on_gpu ? 0 : 1), Device(TUTTI_ARCHITECTURE_CPU, 0)};
    Pinned words_{devices_[0], size};
    Step steps_[size];
    Scheduler scheduler_{3};
};

uint64_t first_differing_graph() {
    for (uint64_t seed = 1; seed <= 30; ++seed) {
        if (target() == over_double) {
            the_double().set_seed(seed);
        }
        if (!TaskProgram(seed).agrees()) {
            return seed;
        }
    }
    return 0;
}

} // namespace

CONFORMANCE(random_graphs_of_device_tasks_match_a_serial_model) { CHECK_EQ(first_differing_graph(), 0); }
