// Edges, the host's turns, failures and bad input, with the data staying on the host.
#include "array/support.hpp"

#include <algorithm>
#include <stdexcept>

namespace arrays {
namespace {

struct Host {
    Task spawn(Accesses accesses, Body body = [](Context) {}, const char *name = "") const {
        tutti::TaskOptions options = tutti::with(std::move(accesses));
        options.name = name;
        return scheduler.spawn(std::move(body), {}, options);
    }

    /// A task that ends when it is completed.
    Task pending(Accesses accesses) const {
        tutti::TaskOptions options = tutti::with(std::move(accesses));
        options.name = "pending";
        options.deferred = true;
        return scheduler.spawn(nullptr, {}, options);
    }

    Task failing(Accesses accesses) const {
        return spawn(std::move(accesses), [](Context) { throw std::runtime_error("no luck"); }, "failing");
    }

    tutti::Scheduler scheduler{3};
};

void set_tile(Context context, uint32_t value) { std::fill_n(context.array<uint32_t>(0), TILE, value); }

TEST(two_uses_are_ordered_exactly_if_they_overlap_and_one_writes) {
    const Host host;
    const Tiled tiled(3);
    const tutti::Array first = tiled.whole.slice(100, 100);
    constexpr tutti_access_mode modes[] = {TUTTI_ACCESS_IN, TUTTI_ACCESS_OUT, TUTTI_ACCESS_INOUT};
    constexpr uint64_t ranges[][3] = {{0, 100, 0}, {0, 101, 1}, {199, 1, 1}, {200, 9, 0},
                                      {120, 8, 1}, {0, 384, 1}, {150, 0, 0}, {100, 100, 1}};
    for (const auto &[offset, size, overlaps] : ranges) {
        const tutti::Array second = tiled.whole.slice(offset, size);
        for (const tutti_access_mode early : modes) {
            for (const tutti_access_mode late : modes) {
                const Task before = host.pending({{first.raw(), early, 0}});
                const Task after = host.spawn({{second.raw(), late, 0}});
                if (overlaps != 0 && (early != TUTTI_ACCESS_IN || late != TUTTI_ACCESS_IN)) {
                    CHECK_EQ(after.state(), TUTTI_TASK_STATE_SPAWNED);
                } else {
                    after.wait();
                }
                before.complete();
                host.scheduler.wait();
            }
        }
    }
}

TEST(a_writer_waits_for_every_one_of_many_readers) {
    const Host host;
    const Tiled tiled(1);
    std::vector<Task> readers;
    while (readers.size() < 100) {
        readers.push_back(host.pending({in(tiled[0])}));
        host.spawn({in(tiled.whole)}).wait();
    }
    const Task writer = host.spawn({out(tiled[0])});
    for (const Task reader : readers) {
        CHECK_EQ(writer.state(), TUTTI_TASK_STATE_SPAWNED);
        reader.complete();
        reader.wait();
    }
    writer.wait();
}

TEST(explicit_edges_add_to_inferred_ones) {
    const Host host;
    const Tiled tiled(1);
    const Task writer = host.pending({out(tiled[0])}), other = host.pending({});
    const Task reader = host.scheduler.spawn([] {}, other, tutti::with({in(tiled[0])}));
    writer.complete();
    CHECK(!reader.wait_for(briefly));
    other.complete();
    reader.wait();
}

TEST(a_task_made_step_by_step_counts_from_its_spawn) {
    const Host host;
    const Tiled tiled(1);
    const tutti::OwnedTask late;
    late.add_array(out(tiled[0]));
    late.set_body([](Context context) { set_tile(context, 3); });
    host.spawn({out(tiled[0])}, [](Context context) { set_tile(context, 2); }).wait();
    const Task reader = host.pending({in(tiled[0])});
    host.scheduler.spawn_task(late);
    CHECK(!late.wait_for(briefly));
    reader.complete();
    CHECK_EQ(read(tiled[0]), Words(TILE, 3));
}

TEST(threads_that_spawn_at_once_agree_on_an_order) {
    const Host host;
    const Tiled left(1), right(1);
    const Body bump = [](Context context) {
        CHECK_EQ(++*context.array<uint32_t>(0), ++*context.array<uint32_t>(1));
    };
    const auto spawn_all = [&](ArrayRef first, ArrayRef second) {
        for (int i = 0; i < 2000; ++i) {
            host.spawn({inout(first), inout(second)}, bump);
        }
    };
    Thread other([&] { spawn_all(left[0], right[0]); });
    spawn_all(right[0], left[0]);
    other.join();
    CHECK_EQ(read(left[0])[0], 4001);
}

TEST(a_child_comes_after_a_parent_with_the_same_bytes_so_waiting_for_it_is_a_deadlock) {
    const Host host;
    const Tiled tiled(2);
    host.spawn({out(tiled[0])}, [&](Context context) {
        CHECK_THROWN(tiled[0].acquire<const char>(), TUTTI_DEADLOCK, "array 'tiled' is in use");
        CHECK_STATUS(tutti_array_destroy(tiled.whole.raw()), TUTTI_DEADLOCK);
        host.spawn({inout(tiled[0])}, [](Context child) { set_tile(child, *child.array<uint32_t>(0) + 1); });
        set_tile(context, 6);
    });
    host.scheduler.wait();
    CHECK_EQ(read(tiled[0]), Words(TILE, 7));
    const auto wait = [&](Context) { host.spawn({in(tiled[1])}, [](Context) {}, "child").wait(); };
    CHECK_ERROR(outcome(host.spawn({out(tiled[1])}, wait, "parent").raw()), TUTTI_DEADLOCK, "'child'");
    CHECK_CONTAINS(tutti_last_error(), "task 'parent' has array 'tiled', and can lend it");
}

TEST(host_workers_find_their_arrays) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 2);
        const Tiled tiled(2);
        const auto bump = [](Context context) { ++*context.task().array<uint32_t>(0); };
        const tutti::Device device = tutti::Device::simulated("small", TILE_BYTES);
        const tutti::Placement placement = tutti::Placement::on(device);
        Task task;
        for (size_t i = 0; i < 20; ++i) {
            const tutti::PlacementRef where =
                i > 4 && i % 3 != 0 ? tutti::PlacementRef(placement) : tutti::PlacementRef();
            task = tutti::SchedulerRef(runtime).spawn(bump, {}, tutti::on(where, {inout(tiled[i % 2])}));
        }
        CHECK_EQ(read(tiled[0])[0] + read(tiled[1])[0], 22);
        CHECK_THROWN(task.array(0), TUTTI_INVALID_STATE, "only while it runs");
    }
}

TEST(the_host_takes_its_turn_between_tasks) {
    const Host host;
    const Tiled tiled(2);
    const Task writer = host.pending({out(tiled[0])});
    CHECK_THROWN(tiled.whole.acquire<char>(TUTTI_ACCESS_OUT, briefly), TUTTI_TIMEOUT, "'pending' awaits");
    host.spawn({inout(tiled[1])}).wait();
    writer.complete();

    auto words = tiled[0].acquire<uint32_t>();
    CHECK(words.data() == tiled.words.data());
    const Task reader =
        host.spawn({in(tiled.whole)}, [](Context context) { CHECK_EQ(*context.array<uint32_t>(0), 9); });
    CHECK_ERROR(tutti_task_wait(reader.raw(), BRIEFLY), TUTTI_TIMEOUT,
                ": the host's hold on array 'tiled' has not been released");
    CHECK_THROWN(tiled.whole.acquire<const char>(), TUTTI_INVALID_STATE, "must release it first");
    CHECK_THROWN(tiled.whole.unregister(), TUTTI_INVALID_STATE, "must release it first");
    CHECK_ERROR(tutti_array_release(tiled[1].raw()), TUTTI_INVALID_STATE, "have not been acquired");
    words[0] = 9;
    Thread([&] { words.destroy(); }).join();
    reader.wait();

    const auto one = tiled[0].acquire<const char>(), other = tiled[0].acquire<const char>();
    host.spawn({in(tiled[0])}).wait();
}

TEST(a_new_thread_does_not_inherit_the_hold_of_one_that_has_exited) {
    const Tiled tiled(1);
    void *address = nullptr;
    const auto acquire = [&] { return tutti_array_acquire(tiled[0].raw(), TUTTI_ACCESS_INOUT, 0, &address); };
    // The C library gives the second thread the stack, and so the pthread_t, of the first.
    Thread([&] { CHECK_OK(acquire()); }).join();
    Thread([&] { CHECK_STATUS(acquire(), TUTTI_TIMEOUT); }).join();
    CHECK_OK(tutti_array_release(tiled[0].raw()));
}

TEST(a_failed_writer_fails_all_users_until_the_host_overwrites_its_bytes) {
    const Host host;
    const Tiled tiled(2);
    CHECK_STATUS(outcome(host.failing({inout(tiled[0])}).raw()), TUTTI_TASK_FAILED);
    const Body never = [](Context) { CHECK(false); };
    CHECK_ERROR(outcome(host.spawn({in(tiled[0])}, never).raw()), TUTTI_DEPENDENCY_FAILED, "no luck");
    host.spawn({inout(tiled[1])}).wait();
    void *address = nullptr;
    for (const tutti_access_mode mode : {TUTTI_ACCESS_IN, TUTTI_ACCESS_INOUT}) {
        CHECK_ERROR(tutti_array_acquire(tiled.whole.raw(), mode, 0, &address), TUTTI_DEPENDENCY_FAILED,
                    "array 'tiled' has no good data, because task 'failing'");
    }
    host.scheduler.clear_failures();
    CHECK_STATUS(outcome(host.spawn({out(tiled[0])}, never).raw()), TUTTI_DEPENDENCY_FAILED);
    tiled[0].acquire<uint32_t>(TUTTI_ACCESS_OUT)[0] = 5;
    host.spawn({inout(tiled.whole)}).wait();

    // A reader's failure spoils nothing.
    CHECK_STATUS(outcome(host.failing({in(tiled[0])}).raw()), TUTTI_TASK_FAILED);
    CHECK_EQ(tiled[0].acquire<uint32_t>()[0], 5);
    host.spawn({inout(tiled[0])}).wait();

    host.failing({out(tiled[1])});
    CHECK_ERROR(tutti_array_unregister(tiled.whole.raw(), TUTTI_FOREVER), TUTTI_DEPENDENCY_FAILED, "no luck");
    CHECK_THROWN(read(tiled[0]), TUTTI_INVALID_STATE, "has been unregistered");
}

TEST(a_cancelled_writer_does_not_hide_an_earlier_user) {
    const Host host;
    const Tiled tiled(1);
    const Task reader = host.pending({in(tiled[0])});
    CHECK(host.spawn({out(tiled[0])}).cancel());
    CHECK_THROWN(tiled[0].acquire<char>(TUTTI_ACCESS_OUT, briefly), TUTTI_TIMEOUT, "'pending'");
    CHECK_THROWN(tiled.whole.unregister(briefly), TUTTI_TIMEOUT, "'pending'");
    reader.complete();
    CHECK_THROWN(tiled.whole.unregister(), TUTTI_CANCELLED, "was cancelled");
}

TEST(unregistering_and_destroying_wait_for_users) {
    const Host host;
    for (const bool destroys : {false, true}) {
        Tiled tiled(1);
        const Task first = host.pending({in(tiled[0])});
        host.spawn({out(tiled[0])}, [](Context context) { set_tile(context, 4); });
        CHECK_THROWN(tiled.whole.unregister(briefly), TUTTI_TIMEOUT, "array 'tiled' is in use");
        Thread waiter([&] { destroys ? tiled.whole.destroy() : tiled.whole.unregister(); });
        waiter.until_asleep();
        first.complete();
        waiter.join();
        CHECK_EQ(tiled.words, Words(TILE, 4));
        CHECK_THROWN(host.spawn({in(tiled[0])}), TUTTI_INVALID_STATE, "has been unregistered");
        tutti::Array::register_memory("again", tiled.words.data(), 1).unregister();
    }
}

TEST(an_allocated_array_lasts_as_long_as_its_tasks) {
    const Host host;
    const tutti::Device cpu = tutti::Device::cpu();
    const Task first = host.pending({});
    {
        const tutti::Array array = tutti::Array::allocate("brief", TILE_BYTES);
        host.scheduler.spawn([](Context context) { set_tile(context, 8); }, first, tutti::with({out(array)}));
        host.spawn({in(array)}, [](Context context) { CHECK_EQ(context.array<uint32_t>(0)[TILE - 1], 8); });
        CHECK(host.spawn({out(array)}).cancel());
    }
    CHECK_EQ(cpu.memory_used(), TILE_BYTES);
    first.complete();
    CHECK_STATUS(drain(host.scheduler.raw()), TUTTI_CANCELLED);
    until([&] { return cpu.memory_used() == 0; });
}

TEST(bad_arrays_are_refused) {
    Tiled tiled(2);
    char *const start = reinterpret_cast<char *>(tiled.words.data());
    const auto registered = [](void *address, uint64_t size) {
        return tutti::Array::register_memory("", address, size);
    };
    CHECK_THROWN(registered(start + 255, 1), TUTTI_INVALID_ARGUMENT, "overlap array 'tiled'");
    CHECK_THROWN(registered(start, 1), TUTTI_INVALID_ARGUMENT, "overlap array 'tiled'");
    CHECK_THROWN(registered(nullptr, 1), TUTTI_INVALID_ARGUMENT, "needs an address");
    CHECK_THROWN(registered(start, UINT64_MAX), TUTTI_INVALID_ARGUMENT, "fit in memory");
    char bytes[3];
    const tutti::Array middle = registered(bytes + 1, 1);
    CHECK_THROWN(registered(bytes, 3), TUTTI_INVALID_ARGUMENT, "overlap");
    const tutti::Array left = registered(bytes, 1), right = registered(bytes + 2, 1);

    CHECK_THROWN(tutti::Array::allocate("", UINT64_MAX), TUTTI_OUT_OF_RESOURCES, "cannot allocate");
    CHECK_THROWN(tiled.whole.slice(256, 1), TUTTI_INVALID_ARGUMENT, "outside array 'tiled'");
    CHECK_THROWN(tiled.tiles[1].slice(1, UINT64_MAX), TUTTI_INVALID_ARGUMENT, "outside");
    CHECK_THROWN(tiled[0].unregister(), TUTTI_INVALID_ARGUMENT, "is a slice");
    CHECK_THROWN(tiled[0].set_size(1), TUTTI_INVALID_ARGUMENT, "is managed");
    CHECK_THROWN(tiled[0].acquire<char>(99), TUTTI_INVALID_ARGUMENT, "not a tutti_access_mode");
    const tutti::Array declared = tutti::Array::declare_for_workers("declared", 8, start);
    CHECK_THROWN(read(declared), TUTTI_INVALID_ARGUMENT, "is declared");
    tutti_array *made = nullptr;
    const tutti_array_options flagged{sizeof flagged, 1U << 31U, nullptr};
    CHECK_STATUS(tutti_array_allocate(8, &flagged, &made), TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(tutti_array_allocate(8, nullptr, nullptr), TUTTI_INVALID_ARGUMENT);
}

TEST(a_refused_spawn_leaves_no_trace_in_the_order) {
    const Host host;
    const tutti::Array array = tutti::Array::allocate("blank", 8);
    CHECK_THROWN(host.scheduler.spawn([] {}, Task(5), tutti::with({out(array)})), TUTTI_INVALID_HANDLE,
                 "not a task");
    CHECK_THROWN(host.spawn({out(array, 1)}), TUTTI_INVALID_ARGUMENT, "slot 1");
    CHECK_THROWN(host.spawn({out(array), {array.raw(), 77, 0}}), TUTTI_INVALID_ARGUMENT,
                 "not a tutti_access_mode");
    CHECK_THROWN(read(array), TUTTI_INVALID_STATE, "never been written");

    host.spawn({out(array)},
               [](Context context) {
                   CHECK_THROWN(context.array(1), TUTTI_INVALID_ARGUMENT, "no managed array at index 1");
                   CHECK_STATUS(tutti_memory_destroy(context.memory(0).raw()), TUTTI_INVALID_HANDLE);
               })
        .wait();
    host.spawn({}, [](Context context) { CHECK_THROWN(context.array(0), TUTTI_INVALID_ARGUMENT, "index 0"); })
        .wait();
}

} // namespace
} // namespace arrays
