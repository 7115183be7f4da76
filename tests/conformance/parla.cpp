// The Parla headers' path for a host that brings its own CUDA streams and events.
#include "conformance/target.hpp"

#ifdef HAVE_CUDA_H

#include "conformance/host_cuda.hpp"

#include "runtime.hpp"

#include <unistd.h>

using conformance::as_native;

namespace {

/// The host's CUDA objects: a stream and an event for each of two tasks, a word, and the flag of a gate.
class HostGpu {
public:
    HostGpu() {
        CU(cuModuleLoadData, &module_, conformance::kernels_ptx());
        CU(cuModuleGetFunction, &affine_, module_, "affine");
        CU(cuModuleGetFunction, &gate_, module_, "gate");
        CU(cuMemHostAlloc, reinterpret_cast<void **>(&words_), 8, CU_MEMHOSTALLOC_DEVICEMAP);
        words_[0] = words_[1] = 0;
        for (size_t i = 0; i < 2; ++i) {
            CU(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING);
            CU(cuEventCreate, &events[i], CU_EVENT_DISABLE_TIMING);
        }
    }

    ~HostGpu() {
        for (size_t i = 0; i < 2; ++i) {
            CU(cuEventDestroy, events[i]);
            CU(cuStreamDestroy, streams[i]);
        }
        CU(cuMemFreeHost, words_);
        CU(cuModuleUnload, module_);
    }

    void hold(size_t i) {
        uint32_t *flag = &words_[1];
        void *arguments[] = {static_cast<void *>(&flag)};
        CU(cuLaunchKernel, gate_, 1, 1, 1, 1, 1, 1, 0, streams[i], arguments, nullptr);
    }

    /// Also records the stream's event, as a body's end does.
    void affine(size_t i, uint32_t factor, uint32_t addend) {
        uint32_t count = 1;
        void *arguments[] = {static_cast<void *>(&words_), &count, &factor, &addend};
        CU(cuLaunchKernel, affine_, 1, 1, 1, 1, 1, 1, 0, streams[i], arguments, nullptr);
        CU(cuEventRecord, events[i], streams[i]);
    }

    void open() { __atomic_store_n(&words_[1], 1, __ATOMIC_RELEASE); }
    uint32_t word() const { return __atomic_load_n(&words_[0], __ATOMIC_ACQUIRE); }

    conformance::HostContext context;
    CUstream streams[2] = {};
    CUevent events[2] = {};

private:
    CUmodule module_ = nullptr;
    CUfunction affine_ = nullptr, gate_ = nullptr;
    uint32_t *words_ = nullptr;
};

/// Two tasks on a GPU, the second of which depends on the first, and two workers.
struct ParlaHost {
    ParlaHost() {
        for (InnerWorker &worker : workers) {
            worker.set_scheduler(&scheduler);
            scheduler.add_worker(&worker);
        }
        tasks[1].queue_dependency(&tasks[0]);
        for (InnerTask &task : tasks) {
            task.set_scheduler(&scheduler);
            task.begin_multidev_req_addition();
            task.add_device_req(&devices.gpu, 0, 0);
            task.end_multidev_req_addition();
            scheduler.spawn_task(&task);
        }
    }

    ~ParlaHost() { scheduler.stop(); }

    /// Has worker `i` take task `i`, and gives that its stream and event.
    void take(size_t i, const HostGpu &gpu) {
        InnerTask *task = nullptr;
        bool is_data_task = false;
        scheduler.enqueue_worker(&workers[i]);
        workers[i].wait();
        workers[i].get_task(&task, &is_data_task);
        CHECK(task == &tasks[i]);
        task->add_stream(as_native(gpu.streams[i]));
        task->add_event(as_native(gpu.events[i]));
    }

    struct Devices {
        Devices() {
            manager.register_device(&cpu);
            manager.register_device(&gpu);
        }

        CPUDevice cpu{0, 1000, 1000, nullptr};
        CUDADevice gpu{0, 1000, 1000, nullptr};
        DeviceManager manager;
    } devices;
    InnerScheduler scheduler{&devices.manager};
    InnerWorker workers[2];
    InnerTask tasks[2];
};

/// The first task adds 3 behind the gate. Its clean-up waits on a thread with no context, as a worker's may.
std::thread run_first(ParlaHost &host, HostGpu &gpu) {
    host.take(0, gpu);
    gpu.hold(0);
    gpu.affine(0, 1, 3);
    return std::thread([&] {
        host.scheduler.task_cleanup(&host.workers[0], &host.tasks[0], Task::RUNAHEAD);
        CHECK(gpu.word() >= 3);
        CHECK(conformance::current_context() == nullptr);
    });
}

void finish_second(ParlaHost &host, const HostGpu &gpu) {
    host.scheduler.task_cleanup(&host.workers[1], &host.tasks[1], Task::RUNAHEAD);
    CHECK_EQ(gpu.word(), 16);
}

std::thread open_soon(HostGpu &gpu) {
    return std::thread([&] {
        usleep(3000);
        gpu.open();
    });
}

} // namespace

CUDA_CONFORMANCE(a_parla_task_runs_ahead_and_its_stream_waits_for_its_dependencys_events) {
    HostGpu gpu;
    ParlaHost host;
    std::thread first = run_first(host, gpu);
    host.take(1, gpu);
    host.tasks[1].handle_runahead_dependencies(Task::NON_BLOCKING);
    gpu.affine(1, 5, 1);
    usleep(3000);
    CHECK_EQ(gpu.word(), 0);
    CHECK_EQ(host.tasks[0].get_state_int(), Task::RUNAHEAD);
    gpu.open();
    finish_second(host, gpu);
    first.join();
    CHECK_EQ(host.tasks[0].get_state_int(), Task::COMPLETED);
}

CUDA_CONFORMANCE(a_parla_task_can_block_on_its_dependencys_events) {
    HostGpu gpu;
    ParlaHost host;
    std::thread first = run_first(host, gpu);
    host.take(1, gpu);
    std::thread opener = open_soon(gpu);
    host.tasks[1].handle_runahead_dependencies(Task::BLOCKING);
    CHECK_EQ(gpu.word(), 3);
    gpu.affine(1, 5, 1);
    finish_second(host, gpu);
    first.join();
    opener.join();
}

CUDA_CONFORMANCE(parlas_utilities_wait_on_the_hosts_handles) {
    HostGpu gpu;
    gpu.hold(0);
    gpu.affine(0, 1, 3);
    event_wait(as_native(gpu.events[0]), as_native(gpu.streams[1]));
    gpu.affine(1, 5, 1);
    std::thread opener = open_soon(gpu);
    event_synchronize(as_native(gpu.events[0]));
    CHECK(gpu.word() >= 3);
    stream_synchronize(as_native(gpu.streams[1]));
    CHECK_EQ(gpu.word(), 16);
    opener.join();
}

CUDA_CONFORMANCE(parlas_busy_sleep_keeps_the_hosts_stream_busy) {
    const auto sleep = [] {
        HostGpu gpu;
        float milliseconds = 0;
        CUevent times[2] = {};
        for (CUevent &time : times) {
            CU(cuEventCreate, &time, 0);
            gpu_busy_sleep(0, 10'000'000, as_native(gpu.streams[0]));
            CU(cuEventRecord, time, gpu.streams[0]);
        }
        stream_synchronize(as_native(gpu.streams[0]));
        CU(cuEventElapsedTime, &milliseconds, times[0], times[1]);
        return milliseconds > 1 ? 0 : 1;
    };
    // Its kernel stays loaded for the rest of the process, which the double would count as a leak.
    CHECK_EQ(conformance::target() == conformance::over_double ? conformance::in_child(sleep) : sleep(), 0);
}

DOUBLE_TEST(a_parla_clean_up_returns_after_a_device_fault) {
    // The faulted context refuses the host's own calls to destroy its objects, so they are left behind.
    const auto child = [] {
        HostGpu &gpu = *new HostGpu;
        ParlaHost host;
        host.take(0, gpu);
        gpu.hold(0);
        gpu.affine(0, 1, 3);
        conformance::the_double().fault_device(0, CUDA_ERROR_ILLEGAL_ADDRESS);
        host.scheduler.task_cleanup(&host.workers[0], &host.tasks[0], Task::RUNAHEAD);
        CHECK_EQ(host.tasks[0].get_state_int(), Task::COMPLETED);
        return 0;
    };
    CHECK_EQ(conformance::in_child(child), 0);
}

#endif
