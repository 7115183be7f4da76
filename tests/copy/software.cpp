// The engine on the software path, and the input that it refuses on any.
#include "support.hpp"

#include <atomic>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using tutti::CopyBatch;
using tutti::CopyEngine;
using tutti::Scheduler;
using tutti::Task;

TEST(small_copies_and_fills_are_exact_at_every_alignment) {
    const Scheduler scheduler(2);
    const CopyEngine engine(scheduler);
    for (const size_t size : {0, 1, 3, 8, 31, 63, 64, 65, 127, 257, 4095, 4097}) {
        for (size_t to = 0; to < 64; ++to) {
            for (size_t from = 0; from < 64; ++from) {
                check_copy(engine, size, to, from);
            }
            for (const uint32_t pattern_size : {1, 2, 4, 8}) {
                check_fill(engine, size, to, pattern_size);
            }
        }
    }
}

TEST(large_copies_and_fills_are_exact_around_each_change_of_method) {
    const Scheduler scheduler(3);
    const CopyEngine engine(scheduler);
    Random random(1);
    for (const size_t size :
         {2 * MiB - 1, 2 * MiB, 4 * MiB - 1, 4 * MiB + 1, 8 * MiB - 1, 8 * MiB, 9 * MiB + 77}) {
        check_copy(engine, size, random.below(64), random.below(64));
        check_fill(engine, size, random.below(64), 1U << random.below(4));
    }
    check_fill(engine, 32 * MiB + 72, random.below(64), 8);
}

// One batch is large enough to be streamed and split, so chunks also begin at odd places within entries.
TEST(streamed_copies_and_fills_are_exact_at_every_alignment) {
    const Scheduler scheduler(3);
    const CopyEngine engine(scheduler);
    constexpr size_t cell = 20 * KiB, cells = size_t{64} * 10;
    const Bytes source = noise(cell + 64, 1);
    Bytes actual = noise(cell * cells, 2), expected = actual;
    CopyBatch batch;
    for (size_t i = 0; i < cells; ++i) {
        const size_t at = i * cell + i % 64, size = 17 * KiB + i;
        if (i / 64 == 5) {
            batch.fill(reinterpret_cast<uint64_t *>(&actual[at]), 0x0102030405060708, size / 8);
            model_fill(&expected[at], 0x0102030405060708, 8, size / 8 * 8);
        } else {
            batch.copy(&actual[at], &source[i / 10], size);
            std::memcpy(&expected[at], &source[i / 10], size);
        }
    }
    engine.submit(batch).wait();
    CHECK(actual == expected);
}

TEST(a_copy_of_4_gib_and_a_byte_lands) {
    const Scheduler scheduler(2);
    check_copy_of_4_gib_and_a_byte(CopyEngine(scheduler));
}

TEST(random_batches_equal_a_serial_run) {
    for (const uint32_t workers : {1, 4}) {
        const Scheduler scheduler(workers);
        check_random_batches(CopyEngine(scheduler), workers, 6, 2000);
        check_random_batches(CopyEngine(scheduler, always_offload()), workers, 300, 1000);
        check_random_batches(CopyEngine(scheduler), workers, 3 * MiB, 16);
    }
}

TEST(ten_thousand_copies_land_though_nobody_keeps_their_handles) {
    constexpr size_t at_once = 4;
    const Bytes source = noise(MiB + 10'000, 1);
    Bytes destination(at_once * MiB);
    const Scheduler scheduler(2);
    for (size_t first = 0; first < 10'000; first += at_once) {
        CopyEngine engine(scheduler, always_offload());
        for (size_t i = 0; i < at_once; ++i) {
            CHECK_OK(tutti_copy_engine_submit_copy(engine.raw(), &destination[i * MiB], &source[first + i],
                                                   MiB, nullptr, 0, nullptr));
        }
        engine.destroy();
        scheduler.wait();
        for (size_t i = 0; i < at_once; ++i) {
            for (const size_t at : {size_t{0}, first * 100, MiB - 64}) {
                CHECK(std::memcmp(&destination[i * MiB + at], &source[first + i + at], 64) == 0);
            }
        }
    }
}

TEST(a_small_copy_is_done_when_its_call_returns) {
    const Scheduler scheduler(1);
    const CopyEngine engine(scheduler);
    // The next task takes over this one's slot, and must count as a success all the same.
    CHECK(tutti::OwnedTask().cancel());
    const Task earlier = scheduler.spawn([] {});
    earlier.wait();
    int from = 7, to = 0;
    const Task copy = engine.copy(&to, &from, sizeof to, earlier);
    CHECK_EQ(to, 7);
    CHECK_OK(tutti_task_wait(copy.raw(), 0));
    CHECK_EQ(copy.state(), TUTTI_TASK_STATE_COMPLETED);
    CHECK(!copy.cancel());
    scheduler.spawn([] {}, copy).wait();
}

TEST(a_copy_waits_for_its_dependencies_and_its_dependents_for_it) {
    const Scheduler scheduler(2);
    const CopyEngine engine(scheduler);
    for (const size_t count : {size_t{1}, 3 * MiB}) {
        std::vector<float> a(count), b(count);
        const tutti::OwnedTask gate("gate");
        const Task fill = engine.fill(a.data(), 1.5, count, gate);
        const Task copy = engine.copy(b.data(), a.data(), count * sizeof(float), fill);
        const Task reader = scheduler.spawn([&] { CHECK(b == std::vector<float>(count, 1.5)); }, copy);
        CHECK_STATUS(tutti_task_wait(copy.raw(), 0), TUTTI_TIMEOUT);
        CHECK_CONTAINS(tutti_last_error(), "copy of " + std::to_string(4 * count) + " bytes");
        CHECK_CONTAINS(tutti_last_error(), "'gate' has not been spawned");
        CHECK_EQ(a[0], 0);
        scheduler.spawn_task(gate);
        reader.wait();
    }
}

TEST(a_copy_after_a_failed_writer_is_skipped) {
    const Scheduler scheduler(2);
    const CopyEngine engine(scheduler);
    const Task writer = scheduler.spawn([] { throw tutti::TaskError(3, "no data"); }, {}, {"writer"});
    int from = 7, to = 0;
    // The second time, the writer is sure to have failed already.
    for (int round = 0; round < 2; ++round) {
        CHECK_STATUS(tutti_task_wait(engine.copy(&to, &from, sizeof to, writer).raw(), TUTTI_FOREVER),
                     TUTTI_DEPENDENCY_FAILED);
        CHECK_CONTAINS(tutti_last_error(), "'writer'");
    }
    CHECK_EQ(to, 0);
}

TEST(a_waiting_copy_can_be_cancelled_or_deadlocked_and_writes_nothing) {
    Scheduler scheduler(2);
    const CopyEngine engine(scheduler);
    const tutti::OwnedTask never, looping;
    int to = 0;
    CHECK(engine.fill(&to, 1, 1, never).cancel());

    const Task in_a_cycle = engine.fill(&to, 2, 1, looping);
    scheduler.spawn_task(looping, [] {}, in_a_cycle);
    CHECK_STATUS(tutti_task_wait(in_a_cycle.raw(), TUTTI_FOREVER), TUTTI_DEADLOCK);

    const Task left_over = engine.fill(&to, 3, 1, never);
    scheduler.destroy();
    CHECK_STATUS(tutti_task_wait(left_over.raw(), 0), TUTTI_CANCELLED);
    CHECK_EQ(to, 0);
}

TEST(destroying_the_scheduler_finishes_copies_and_refuses_later_ones) {
    Scheduler scheduler(2);
    const CopyEngine engine(scheduler);
    const Bytes source = noise(16 * MiB, 1);
    Bytes destination(source.size());
    engine.copy(destination.data(), source.data(), source.size());
    scheduler.destroy();
    CHECK(destination == source);
    for (const size_t size : {size_t{1}, source.size()}) {
        CHECK_CONTAINS(
            refusal(TUTTI_INVALID_STATE, [&] { engine.copy(destination.data(), source.data(), size); }),
            "stopped");
    }
}

TEST(a_large_copy_needs_no_idle_worker) {
    const Scheduler scheduler(2);
    const CopyEngine engine(scheduler);
    std::atomic<bool> copied{false};
    scheduler.spawn([&] {
        while (!copied) {
            std::this_thread::yield();
        }
    });
    scheduler.spawn([&] {
        check_copy(engine, 9 * MiB, 0, 0);
        copied = true;
    });
    scheduler.wait();
}

TEST(copies_work_when_the_host_has_all_the_workers) {
    tutti::SchedulerOptions options;
    options.flags = TUTTI_SCHEDULER_HOST_WORKERS_ONLY;
    const Scheduler scheduler(options);
    check_copy(CopyEngine(scheduler), 9 * MiB, 0, 0);
}

TEST(threads_share_an_engine) {
    const Scheduler scheduler(3);
    const CopyEngine engine(scheduler);
    std::vector<std::thread> threads(4);
    for (size_t i = 0; i < threads.size(); ++i) {
        threads[i] = std::thread([&, i] { check_random_batches(engine, i, i % 2 == 0 ? 2 * MiB : KiB, 12); });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}

TEST(a_forked_child_needs_an_engine_of_its_own) {
    const Scheduler scheduler(2);
    const CopyEngine engine(scheduler);
    check_copy(engine, 9 * MiB, 0, 0);
    scheduler.wait();
    const pid_t child = fork();
    if (child == 0) {
        refusal(TUTTI_INVALID_HANDLE, [&] { engine.copy(nullptr, nullptr, 0); });
        const Scheduler own(2);
        check_copy(CopyEngine(own), 9 * MiB, 0, 0);
        _exit(0);
    }
    int status = -1;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

TEST(properties_say_what_is_in_effect) {
    const Scheduler scheduler(3);
    tutti::CopyEngineOptions options;
    const tutti::CopyEngineProperties defaults = CopyEngine(scheduler).properties();
    CHECK(defaults.path == TUTTI_COPY_PATH_SOFTWARE);
    CHECK_EQ(defaults.max_threads, 3);
    CHECK_EQ(defaults.offload_size, 4 * MiB);
    CHECK_CONTAINS(defaults.description, "software");
    for (const uint32_t asked : {1, 100}) {
        options.max_threads = asked;
        const CopyEngine engine(scheduler, options);
        CHECK_EQ(engine.properties().max_threads, asked == 1 ? 1 : 3);
        check_copy(engine, 9 * MiB, 1, 2);
    }
}

TEST(overlapping_ranges_are_refused_and_adjacent_ones_are_not) {
    const Scheduler scheduler(1);
    const CopyEngine engine(scheduler);
    Bytes bytes = noise(300, 1);
    for (const size_t to : {1, 99, 100, 101, 199}) {
        CHECK_CONTAINS(refusal(TUTTI_INVALID_ARGUMENT, [&] { engine.copy(&bytes[to], &bytes[100], 100); }),
                       "overlaps the source");
    }
    CHECK(bytes == noise(300, 1));
    engine.copy(&bytes[0], &bytes[100], 100).wait();
    engine.copy(&bytes[200], &bytes[100], 100).wait();
    engine.copy(&bytes[0], &bytes[0], 0).wait();
}

TEST(bad_arguments_are_refused) {
    const Scheduler scheduler(1);
    const CopyEngine engine(scheduler);
    uint64_t to = 0, from = 1;
    tutti_task out = 5;
    const auto refused = [&](tutti_status status, const char *why) {
        CHECK_STATUS(status, TUTTI_INVALID_ARGUMENT);
        CHECK_CONTAINS(tutti_last_error(), why);
    };
    tutti_copy_engine *raw = engine.raw();
    refused(tutti_copy_engine_submit_copy(nullptr, &to, &from, 8, nullptr, 0, &out), "copy engine is NULL");
    refused(tutti_copy_engine_submit_copy(raw, nullptr, &from, 8, nullptr, 0, &out), "destination is NULL");
    refused(tutti_copy_engine_submit_copy(raw, &to, nullptr, 8, nullptr, 0, &out), "source is NULL");
    refused(tutti_copy_engine_submit_copy(raw, &to, &from, SIZE_MAX - 7, nullptr, 0, &out), "address space");
    refused(tutti_copy_engine_submit_copy(raw, &to, &from, 8, nullptr, 1, &out), "`dependencies` is NULL");
    refused(tutti_copy_engine_submit_fill(raw, &to, 1, 0, 8, nullptr, 0, &out), "not 0");
    refused(tutti_copy_engine_submit_fill(raw, &to, 1, 3, 6, nullptr, 0, &out), "not 3");
    refused(tutti_copy_engine_submit_fill(raw, &to, 1, 4, 6, nullptr, 0, &out), "not a multiple");
    refused(tutti_copy_engine_submit_batch(raw, nullptr, 1, nullptr, 0, &out), "`entries` is NULL");
    const tutti_copy_entry unknown{9, 0, &to, &from, 0, 8};
    refused(tutti_copy_engine_submit_batch(raw, &unknown, 1, nullptr, 0, &out),
            "9 is not a tutti_copy_entry_kind");
    const std::vector<tutti_copy_entry> too_many(MiB + 1);
    refused(tutti_copy_engine_submit_batch(raw, too_many.data(), MiB + 1, nullptr, 0, &out),
            "limit of 1048576");
    CHECK_STATUS(tutti_copy_engine_submit_copy(raw, &to, &from, 8, &from, 1, &out), TUTTI_INVALID_HANDLE);
    refusal(TUTTI_INVALID_ARGUMENT, [&] { engine.fill(&to, 1, SIZE_MAX / 8 + 2); });
    CHECK_EQ(to, 0);
    CHECK_EQ(out, 5);

    tutti_copy_engine_options options = tutti::CopyEngineOptions{}.raw();
    options.path = 3;
    refused(tutti_copy_engine_create(scheduler.raw(), &options, &raw), "3 is not a tutti_copy_path");
    options.flags = 2;
    refused(tutti_copy_engine_create(scheduler.raw(), &options, &raw), "unknown flags");
}

TEST(a_bad_entry_is_named_and_nothing_of_its_batch_runs) {
    const Scheduler scheduler(1);
    const CopyEngine engine(scheduler);
    Bytes from(8, 1), to(8, 0);
    CopyBatch batch;
    for (size_t i = 0; i < 8; ++i) {
        batch.copy(&to[i], i == 3 ? nullptr : &from[i], 1);
    }
    CHECK_CONTAINS(refusal(TUTTI_INVALID_ARGUMENT, [&] { engine.submit(batch); }),
                   "entry 3 of the batch: the source is NULL");
    scheduler.wait();
    CHECK(to == Bytes(8, 0));
}

TEST(entries_that_race_are_named_and_a_fence_mends_them) {
    const Scheduler scheduler(1);
    const CopyEngine engine(scheduler);
    int16_t a = 0, b = 0;
    const std::string message = refusal(
        TUTTI_INVALID_ARGUMENT, [&] { engine.submit(CopyBatch().fence().fill(&a, -2, 1).copy(&b, &a, 2)); });
    CHECK_CONTAINS(message, "entry 2 of the batch: the source");
    CHECK_CONTAINS(message, "of entry 1; put a fence between them");
    engine.submit(CopyBatch().fill(&a, -2, 1).fence().copy(&b, &a, 2)).wait();
    CHECK_EQ(b, -2);
}
