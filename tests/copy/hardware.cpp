// The hardware path, on sysfs snapshots and the DSA double.
#include "dsa_double.hpp"
#include "support.hpp"

#include <cerrno>

using tutti::CopyBatch;
using tutti::CopyEngine;
using tutti::Task;
using Outcome = fake::Dsa::Outcome;

namespace {

struct Rig {
    explicit Rig(const char *snapshot = "dsa_one_queue") : machine({"two_sockets", snapshot}) {}

    [[nodiscard]] CopyEngine hardware(tutti::Timeout timeout = tutti::forever) const {
        return CopyEngine(scheduler, {TUTTI_COPY_PATH_HARDWARE, 0, 0, 0, timeout});
    }

    [[nodiscard]] CopyEngine automatic(tutti::Timeout timeout = tutti::forever) const {
        return CopyEngine(scheduler,
                          {TUTTI_COPY_PATH_AUTOMATIC, TUTTI_COPY_ENGINE_ALLOW_HARDWARE, 0, 0, timeout});
    }

    void set(const char *attribute, const char *value) const {
        machine.write(std::string("/sys/bus/dsa/devices/wq0.0/") + attribute, value);
    }

    fake::Machine machine;
    fake::Dsa dsa{machine};
    tutti::Scheduler scheduler{1};
};

std::string failure_of(Task task) {
    return refusal(TUTTI_TASK_FAILED, [&] { task.wait(); });
}

} // namespace

TEST(without_a_device_hardware_is_refused_and_automatic_is_software) {
    const Rig rig("two_sockets");
    CHECK_CONTAINS(refusal(TUTTI_UNSUPPORTED, [&] { return rig.hardware(); }), "there is no DSA work queue");
    const CopyEngine engine = rig.automatic();
    CHECK(engine.properties().path == TUTTI_COPY_PATH_SOFTWARE);
    CHECK_CONTAINS(engine.properties().description, "because there is no DSA work queue");
    check_copy(engine, 5 * MiB, 1, 2);
}

TEST(a_device_is_used_only_by_those_who_opt_in) {
    Rig rig;
    check_copy(CopyEngine(rig.scheduler), 5 * MiB, 0, 0);
    check_copy(CopyEngine(rig.scheduler, {TUTTI_COPY_PATH_SOFTWARE, TUTTI_COPY_ENGINE_ALLOW_HARDWARE}),
               5 * MiB, 0, 0);
    const CopyEngine engine = rig.automatic();
    check_copy(engine, 4 * KiB, 0, 0);
    CHECK_EQ(rig.dsa.accepted("wq0.0"), 0);
    check_copy(engine, 5 * MiB, 0, 0);
    CHECK(engine.properties().path == TUTTI_COPY_PATH_HARDWARE);
    CHECK_EQ(engine.statistics().hardware_bytes, 5 * MiB);
}

TEST(discovery_says_why_it_passes_over_a_queue) {
    const Rig rig("dsa_mixed");
    const tutti::CopyEngineProperties properties = rig.hardware().properties();
    CHECK_EQ(properties.num_queues, 2);
    CHECK_EQ(
        properties.description,
        "hardware, on DSA work queues wq0.0, wq2.0 (wq0.1 is not enabled; wq0.2 is not for user programs; "
        "wq0.3 cannot both copy and fill; wq0.4 has no valid max_transfer_size; wq4.0 has no shared "
        "virtual memory)");
}

TEST(a_queue_that_cannot_be_opened_or_mapped_is_named) {
    Rig rig;
    rig.dsa.map_error = ENXIO;
    CHECK_CONTAINS(refusal(TUTTI_UNSUPPORTED, [&] { return rig.hardware(); }),
                   "/dev/dsa/wq0.0 cannot be mapped");
    rig.dsa.open_error = EACCES;
    CHECK_CONTAINS(rig.automatic().properties().description,
                   "/dev/dsa/wq0.0 cannot be opened: Permission denied");
}

TEST(copies_go_to_the_queue_nearest_their_destination) {
    Rig rig("dsa_mixed");
    const CopyEngine engine = rig.hardware();
    const tutti::numa::Memory on_0(0, 4 * MiB), on_2(2, 6 * MiB);
    engine.fill(on_2.data(), 1, on_2.size()).wait();
    engine.copy(on_0.data(), on_2.data(), on_0.size()).wait();
    CHECK_EQ(rig.dsa.accepted("wq2.0"), 3);
    CHECK_EQ(rig.dsa.accepted("wq0.0"), 2);

    rig.machine.move_pages_error = EPERM;
    engine.copy(on_0.data(), on_2.data(), on_0.size()).wait();
    CHECK_EQ(rig.dsa.accepted("wq2.0"), 4);
    CHECK_EQ(rig.dsa.accepted("wq0.0"), 3);
}

TEST(every_way_to_submit_is_exact_and_overfills_no_queue) {
    Rig rig;
    rig.set("size", "3");
    rig.set("max_transfer_size", "1021");
    for (const char *mode : {"shared", "dedicated"}) {
        for (const int map_error : {0, EPERM}) {
            rig.set("mode", mode);
            rig.dsa.map_error = map_error;
            const CopyEngine engine = rig.hardware();
            for (size_t offset = 0; offset < 64; offset += 9) {
                check_copy(engine, offset * offset * 3, offset, 63 - offset);
                check_fill(engine, 5 * KiB + offset, offset, 1U << offset % 4);
            }
            check_random_batches(engine, map_error, 4 * KiB, 12);
            CHECK(engine.statistics().hardware_bytes > 0);
            CHECK_EQ(engine.statistics().fallback_bytes, 0);
        }
    }
}

TEST(tasks_share_a_dedicated_queue) {
    Rig rig;
    rig.set("mode", "dedicated");
    rig.set("size", "2");
    const tutti::Scheduler scheduler(3);
    const CopyEngine engine(scheduler, {TUTTI_COPY_PATH_HARDWARE});
    Bytes bytes(60);
    for (uint8_t &byte : bytes) {
        engine.fill(&byte, 7, 1);
    }
    scheduler.wait();
    CHECK(bytes == Bytes(60, 7));
}

TEST(a_copy_of_4_gib_and_a_byte_is_split_for_the_device) {
    const Rig rig;
    const CopyEngine engine = rig.hardware();
    check_copy_of_4_gib_and_a_byte(engine);
    CHECK_EQ(engine.statistics().hardware_bytes, 4096 * MiB + 1);
}

TEST(a_full_queue_is_tried_again) {
    Rig rig;
    for (const int map_error : {0, EPERM}) {
        rig.dsa.map_error = map_error;
        rig.dsa.refusals = 1000;
        const CopyEngine engine = rig.hardware();
        check_copy(engine, KiB, 0, 0);
        CHECK_EQ(engine.statistics().num_retries, 1000);
        CHECK_EQ(engine.statistics().hardware_bytes, KiB);
    }
}

TEST(a_queue_that_stays_full_fails_hardware_and_not_automatic) {
    Rig rig;
    rig.dsa.refusals = SIZE_MAX;
    int value = 0;
    CHECK_CONTAINS(failure_of(rig.hardware(std::chrono::milliseconds(1)).fill(&value, 1, 1)),
                   "have been full for 1ms");
    const CopyEngine engine = rig.automatic();
    check_copy(engine, 5 * MiB, 3, 4);
    CHECK_EQ(engine.statistics().fallback_bytes, 5 * MiB);
}

TEST(a_queue_that_refuses_writes_fails_hardware_and_not_automatic) {
    Rig rig;
    rig.dsa.map_error = EPERM;
    rig.dsa.write_error = EINVAL;
    int value = 0;
    CHECK_CONTAINS(failure_of(rig.hardware().fill(&value, 1, 1)),
                   "wq0.0 refused a descriptor: Invalid argument");
    check_copy(rig.automatic(), 5 * MiB, 3, 4);
}

TEST(the_cpu_finishes_after_a_page_fault) {
    Rig rig;
    const CopyEngine engine = rig.hardware();
    for (const uint32_t done : {0, 4093}) {
        const auto status =
            static_cast<uint8_t>(DSA_COMP_PAGE_FAULT_NOBOF + (done > 0 ? DSA_COMP_STATUS_WRITE : 0));
        rig.dsa.decide = [=](const dsa_hw_desc &) { return Outcome{status, done}; };
        check_copy(engine, 10'000, 3, 4);
        check_fill(engine, 10'000, 3, 8);
    }
    const tutti_copy_engine_statistics statistics = engine.statistics();
    CHECK_EQ(statistics.num_page_faults, 4);
    CHECK_EQ(statistics.hardware_bytes, 2 * 4093);
    CHECK_EQ(statistics.fallback_bytes, 40'000 - 2 * 4093);
}

TEST(random_batches_equal_a_serial_run_on_a_device_that_faults_and_fails) {
    Rig rig;
    rig.set("max_transfer_size", "32768");
    rig.dsa.decide = [random = Random(1)](const dsa_hw_desc &descriptor) mutable {
        constexpr uint8_t statuses[] = {DSA_COMP_SUCCESS, DSA_COMP_PAGE_FAULT_NOBOF, DSA_COMP_HW_ERR1};
        return Outcome{statuses[random.below(3)], static_cast<uint32_t>(random.below(descriptor.xfer_size))};
    };
    const CopyEngine engine = rig.automatic();
    check_random_batches(engine, 1, 100 * KiB, 60);
    CHECK(engine.statistics().num_page_faults > 0 && engine.statistics().num_errors > 0);
}

TEST(an_entry_that_the_device_fails_is_named_and_the_wait_returns) {
    Rig rig;
    Bytes from(9, 1), to(9, 0);
    rig.dsa.decide = [&](const dsa_hw_desc &descriptor) {
        return descriptor.dst_addr == reinterpret_cast<size_t>(&to[3]) ? Outcome{DSA_COMP_XFER_ERANGE}
                                                                       : Outcome{};
    };
    CopyBatch batch;
    for (size_t i = 0; i < 8; ++i) {
        batch.copy(&to[i], &from[i], 1);
    }
    const CopyEngine engine = rig.hardware();
    const Task task = engine.submit(batch.fence().copy(&to[8], &from[8], 1));
    const Task reader = rig.scheduler.spawn([] {}, task);
    CHECK_CONTAINS(failure_of(task), "entry 3 of the batch: wq0.0 gave status 0x13: size out of range");
    CHECK_STATUS(tutti_task_wait(reader.raw(), TUTTI_FOREVER), TUTTI_DEPENDENCY_FAILED);
    CHECK(to == Bytes{1, 1, 1, 0, 1, 1, 1, 1, 0});
    check_copy(engine, KiB, 0, 0);
}

TEST(the_only_worker_runs_other_tasks_while_the_device_works) {
    Rig rig;
    rig.dsa.paused = true;
    int value = 0;
    // The engine is gone by the time that the device writes its completion record.
    const Task fill = rig.hardware().fill(&value, 7, 1);
    rig.dsa.wait_until_it_holds(1);
    rig.scheduler.spawn([] {}).wait();
    CHECK_STATUS(tutti_task_wait(fill.raw(), 0), TUTTI_TIMEOUT);
    rig.dsa.paused = false;
    fill.wait();
    CHECK_EQ(value, 7);
}

TEST(a_cancelled_copy_does_not_end_while_the_device_has_its_memory) {
    Rig rig;
    rig.dsa.paused = true;
    int first = 0, second = 0;
    const Task task = rig.hardware().submit(CopyBatch().fill(&first, 7, 1).fence().fill(&second, 7, 1));
    rig.dsa.wait_until_it_holds(1);
    // While this has the only worker, the copy is between two polls.
    std::atomic<bool> cancelling{false};
    const Task canceller = rig.scheduler.spawn([&] {
        cancelling = true;
        CHECK(task.cancel());
    });
    while (!cancelling) {
        std::this_thread::yield();
    }
    CHECK_STATUS(tutti_task_wait(task.raw(), 20'000'000), TUTTI_TIMEOUT);
    rig.dsa.paused = false;
    CHECK_STATUS(tutti_task_wait(task.raw(), TUTTI_FOREVER), TUTTI_CANCELLED);
    canceller.wait();
    CHECK(first == 7 && second == 0);
}

TEST(a_device_that_never_answers_fails_the_task_and_is_not_used_again) {
    Rig rig;
    rig.dsa.paused = true;
    Bytes bytes(MiB);
    const CopyEngine strict = rig.hardware(std::chrono::milliseconds(1));
    const CopyEngine lenient = rig.automatic(std::chrono::milliseconds(1));
    for (const CopyEngine *engine : {&strict, &lenient}) {
        CHECK_CONTAINS(failure_of(engine->fill(bytes.data(), 1, MiB)), "wq0.0 did not answer within 1ms");
    }
    CHECK_CONTAINS(failure_of(strict.fill(bytes.data(), 1, MiB)), "no work queue is left");
    check_copy(lenient, MiB, 0, 0);
    CHECK_EQ(rig.dsa.accepted("wq0.0"), 2);
}
