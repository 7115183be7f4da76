// The same through the C++ layer.
#include "support/harness.hpp"
#include "support/threads.hpp"
#include "support/throws.hpp"

#include <tutti/tutti.hpp>

#include <pthread.h>

#include <cfenv>
#include <memory>

TEST(a_scheduler_whose_last_owner_is_its_own_task_leaves_no_thread) {
    const size_t before = threads().size();
    for (int round = 0; round < 20; ++round) {
        auto scheduler = std::make_shared<tutti::Scheduler>(2);
        scheduler->spawn([scheduler] { until([&] { return scheduler.use_count() == 1; }); });
    }
    until_thread_count(before);
}

TEST(a_lambda_that_ends_its_thread_is_unwound_and_fails) {
    const tutti::Scheduler scheduler(1);
    const auto shared = std::make_shared<int>();
    const auto end = [&] {
        const std::shared_ptr<int> held(shared); // NOLINT(performance-unnecessary-copy-initialization)
        pthread_exit(nullptr);
    };
    CHECK_THROWS(TUTTI_TASK_FAILED, "pthread_exit", scheduler.spawn(end).wait());
    CHECK_THROWS(TUTTI_TASK_FAILED, "pthread_exit", scheduler.async(end).get());
    const auto loop = [&] { tutti::parallel_for(scheduler, 0, 100, [&](int) { end(); }); };
    CHECK_THROWS(TUTTI_TASK_FAILED, "pthread_exit", scheduler.spawn(loop).wait());
    const tutti::Stream stream(scheduler, tutti::Device::cpu());
    stream.add_callback(end);
    CHECK_THROWS(TUTTI_DEVICE_ERROR, "pthread_exit", stream.wait());
    CHECK_EQ(shared.use_count(), 1);
    CHECK_EQ(scheduler.async([] { return 7; }).get(), 7);
}

TEST(a_compiled_kernel_raises_no_trap_and_leaves_traps_on) {
    static constexpr int TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    if (feenableexcept(TRAPS) == -1) {
        SKIP("this processor has no floating-point traps");
    }
    const tutti::Scheduler scheduler(1);
    tutti::CompileOptions options;
#ifdef __x86_64__
    // Masked divisions would hide the fault.
    options.cpu_options = {"-mno-avx512f"};
#endif
    const auto group = tutti::KernelGroup::elementwise("inverse", "const float *x, float *y",
                                                       "y = x != 0 ? 1.0f / x : 0.0f");
    const auto inverse = tutti::Compiler(scheduler, {TUTTI_COMPILER_NO_CACHE}).build(group, options);
    std::vector<float> x(1024, 0), y(1024, -1);
    x[5] = 0.5F;
    const tutti::Stream stream(scheduler, tutti::Device::cpu());
    inverse.run(tutti::Scope().set("x", x.data(), x.size()).set("y", y.data(), y.size()), stream);
    stream.add_callback([] { CHECK_EQ(fegetexcept(), TRAPS); });
    stream.wait();
    CHECK(y[4] == 0 && y[5] == 2);
}
