// An array lasts as long as the tasks that use it, and no longer.
#include "array/support.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>
#include <random>
#include <stdexcept>

namespace arrays {
namespace {

TEST(a_running_writer_keeps_its_bytes_when_the_array_and_its_later_users_are_gone) {
    const tutti::Scheduler scheduler(2);
    Latch started, go;
    std::optional<tutti::Array> array = tutti::Array::allocate("old", MIB);
    const auto write = [&](Context context) {
        started.open();
        go.pass();
        std::memset(context.array(0), 0xab, MIB);
    };
    const Task first = scheduler.spawn(write, {}, tutti::with({out(*array)}));
    const Task second = scheduler.spawn([] {}, {}, tutti::with({out(*array)}));
    started.pass();
    array.reset();
    second.cancel();

    const tutti::Array next = tutti::Array::allocate("new", MIB);
    const auto held = next.acquire<char>(TUTTI_ACCESS_OUT);
    std::memset(held.data(), 0, MIB);
    go.open();
    first.wait();
    CHECK_EQ(std::count(held.begin(), held.end(), 0), MIB);
}

TEST(destroying_a_registered_array_waits_for_its_tasks_even_with_no_spare_thread_left) {
    const ::Scheduler scheduler(1, 0, 1);
    const tutti_task gate = create();
    const tutti_task asleep = ::spawn(scheduler, [gate] { CHECK_OK(outcome(gate)); });
    until_state(asleep, TUTTI_TASK_STATE_RUNNING);
    until_others_sleep();

    uint32_t word = 0;
    const auto use_and_destroy = [&](tutti_context *raw) {
        const tutti::SchedulerRef own = Context(raw).scheduler();
        {
            const tutti::Array array = tutti::Array::register_memory("word", &word, sizeof word);
            own.spawn([](Context context) { *context.array<uint32_t>(0) = 7; }, own.spawn([] {}),
                      tutti::with({inout(array)}));
        }
        CHECK_EQ(word, 7);
    };
    CHECK_OK(outcome(::spawn(scheduler, use_and_destroy)));
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
}

DEVICE_TEST(a_registered_array_whose_last_owner_is_a_body_gets_its_results_and_is_given_back) {
    const Pair pair(1);
    const tutti::PlacementRef places[] = {{}, pair.on[0], pair.anywhere};
    for (const tutti_access_mode mode : {TUTTI_ACCESS_INOUT, TUTTI_ACCESS_COMMUTE, TUTTI_ACCESS_REDUCE_SUM}) {
        for (size_t trial = 0; trial < 12; ++trial) {
            const tutti::PlacementRef where = places[trial % 3];
            const bool is_recorded = trial / 3 == 1, is_cancelled = trial / 3 == 2;
            Words words(TILE, 1);
            auto array = std::make_shared<tutti::TypedArray<uint32_t>>("owned", words);
            const tutti::OwnedTask gate;
            std::vector<Task> tasks;
            const auto spawn_three = [&] {
                const auto add = [&pair, array, where](Context context) {
                    where ? pair.affine(context, 0, TILE, 1, 2) : void(*context.array<uint32_t>(0) += 2);
                };
                while (tasks.size() < 3) {
                    tasks.push_back(pair.spawn(where, {{array->raw(), mode, 0}}, add, gate));
                }
            };
            if (is_recorded) {
                tasks = {pair.scheduler.record(spawn_three).run()};
            } else {
                spawn_three();
            }
            array.reset();
            for (size_t i = tasks.size(); is_cancelled && i-- > 0;) {
                CHECK(tasks[i].cancel());
            }
            pair.scheduler.spawn_task(gate);
            tutti::when_ended(tasks).wait();
            CHECK_EQ(words[0], is_cancelled ? 1 : 7);
            CHECK_EQ(tutti::TypedArray<uint32_t>("again", words).size(), TILE);
        }
    }
}

DEVICE_TEST(any_of_some_random_tasks_may_be_the_last_owner_of_their_array) {
    struct Owned {
        explicit Owned(std::atomic<int64_t> &result) : result(result) {}
        Owned(const Owned &) = delete;
        Owned &operator=(const Owned &) = delete;
        ~Owned() {
            const bool is_destroyed = tutti_array_destroy(array.disown()) == TUTTI_OK;
            result = is_destroyed ? int64_t{words[0]} + words[TILE] : -2;
        }

        std::atomic<int64_t> &result;
        Words words = Words(size_t{2} * TILE, 0);
        tutti::TypedArray<uint32_t> array{"owned", words};
    };
    for_each_seed([](uint64_t seed) {
        std::mt19937 random(seed);
        const Pair pair(2 + random() % 2, 1 + random() % 3);
        const tutti::PlacementRef places[] = {{}, pair.on[0], pair.on[1], pair.anywhere};
        const tutti_access_mode modes[] = {TUTTI_ACCESS_IN, TUTTI_ACCESS_INOUT, TUTTI_ACCESS_COMMUTE,
                                           TUTTI_ACCESS_REDUCE_SUM};
        std::atomic<int64_t> result = -1;
        auto owned = std::make_shared<Owned>(result);
        const tutti::TaskGroup group(pair.scheduler);
        const bool has_trouble = random() % 3 == 0;
        std::vector<Task> tasks(1 + random() % 8);
        int64_t writers = 0;
        for (Task &task : tasks) {
            const tutti::PlacementRef where = places[random() % 4];
            const tutti_access_mode mode = modes[random() % 4];
            const bool writes = mode != TUTTI_ACCESS_IN, fails = has_trouble && random() % 4 == 0;
            const auto tile = owned->array.tile(random() % 2 * TILE, TILE);
            const auto add = [&pair, owned, where, writes, fails](Context context) {
                if (fails) {
                    throw std::runtime_error("no");
                }
                if (writes) {
                    where ? pair.affine(context, 0, TILE, 1, 1) : void(++*context.array<uint32_t>(0));
                }
            };
            task = group.spawn(add, {}, tutti::on(where, std::vector<tutti::Access>{{tile.raw(), mode, 0}}));
            writers += writes ? 1 : 0;
        }
        owned.reset();
        for (const Task task : tasks) {
            if (has_trouble && random() % 2 == 0) {
                static_cast<void>(task.cancel());
            }
        }
        tutti::when_ended(tasks).wait();
        CHECK(has_trouble ? result >= 0 : result == writers);
    });
}

TEST(each_of_many_waiting_tasks_may_own_its_array) {
    const tutti::Scheduler scheduler(2);
    const tutti::OwnedTask gate;
    Words words(50'000);
    for (uint32_t &word : words) {
        const auto array = std::make_shared<tutti::TypedArray<uint32_t>>("owned", &word, 1);
        scheduler.spawn([array](Context context) { ++*context.array<uint32_t>(0); }, gate,
                        tutti::with({inout(*array)}));
    }
    scheduler.spawn_task(gate);
    scheduler.wait();
    CHECK(words == Words(words.size(), 1));
    CHECK_EQ(tutti::TypedArray<uint32_t>("again", words).size(), words.size());
}

TEST(the_last_owner_of_an_array_may_be_cancelled_by_a_failure_in_its_group) {
    const tutti::Scheduler scheduler(1);
    Words words(1);
    auto array = std::make_shared<tutti::TypedArray<uint32_t>>("owned", words);
    const tutti::OwnedTask gate;
    const tutti::TaskGroup group(scheduler);
    group.spawn([array] { throw std::runtime_error("no"); }, gate, tutti::with({inout(*array)}));
    // The task that combines this owns nothing, and waits for the first.
    group.spawn([array] {}, {}, tutti::with({tutti::reduce_sum(*array)}));
    group.spawn([array] {}, {}, tutti::with({inout(*array)}));
    array.reset();
    scheduler.spawn_task(gate);
    CHECK_STATUS(tutti_task_group_wait(group.raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    CHECK_EQ(tutti::TypedArray<uint32_t>("again", words).size(), 1);
}

TEST(a_user_that_comes_after_the_last_owner_of_its_array_is_in_a_deadlock) {
    const tutti::Scheduler scheduler(1);
    Words words(1);
    auto array = std::make_shared<tutti::TypedArray<uint32_t>>("owned", words);
    const tutti::OwnedTask gate;
    const Task owner = scheduler.spawn([array] {}, gate, tutti::with({inout(*array)}));
    const Task later = scheduler.spawn([] {}, {}, tutti::with({in(*array)}));
    array.reset();
    scheduler.spawn_task(gate);
    CHECK_THROWN(later.wait(), TUTTI_DEADLOCK, "has array 'owned'");
    owner.wait();
    CHECK_EQ(tutti::TypedArray<uint32_t>("again", words).size(), 1);
}

TEST(a_scheduler_neither_waits_for_nor_reports_another_ones_users_of_a_destroyed_array) {
    const tutti::Scheduler own(1), other(1);
    Latch go_on, fail;
    {
        const tutti::Array whole = tutti::Array::allocate("shared", 16);
        const tutti::Array low = whole.slice(0, 8), high = whole.slice(8, 8);
        own.spawn([&] { go_on.pass(); }, {}, tutti::with({out(low)}));
        const auto failing = [&] {
            fail.pass();
            throw std::runtime_error("no luck");
        };
        other.spawn(failing, {}, tutti::with({out(high)}));
    }
    go_on.open();
    own.wait();
    fail.open();
    CHECK_STATUS(tutti_scheduler_wait(other.raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    own.wait();
}

bool is_resident(void *page) {
    unsigned char state = 0;
    return mincore(page, 1, &state) == 0 && (state & 1U) != 0;
}

TEST(a_destroyed_array_gives_its_memory_back_when_its_last_task_has_ended) {
    const tutti::Scheduler scheduler(2);
    const tutti::OwnedTask gate;
    std::vector<char *> middles(40);
    std::optional<tutti::Array> now;
    for (size_t step = 0; step < middles.size(); ++step) {
        const auto write = [&middles, step](Context context) {
            char *const middle = context.array<char>(0) + MIB / 2;
            std::memset(context.array(0), 1, MIB);
            middles[step] =
                middle - reinterpret_cast<uintptr_t>(middle) % static_cast<uintptr_t>(getpagesize());
            // One array may have been dropped a moment ago, by the other worker.
            CHECK(std::count_if(middles.data(), &middles[step], is_resident) <= 2);
        };
        tutti::Array next = tutti::Array::allocate("step", MIB);
        scheduler.spawn(write, gate, tutti::with(now ? Accesses{out(next), in(*now)} : Accesses{out(next)}));
        now = std::move(next);
    }
    now.reset();
    scheduler.spawn_task(gate);
    scheduler.wait();
    CHECK_EQ(std::count_if(middles.begin(), middles.end(), is_resident), 0);
}

DEVICE_TEST(an_empty_array_works_wherever_another_does) {
    const Pair pair(1);
    Tiled tiled(1);
    Words none;
    const tutti::Array all[] = {tutti::Array::allocate("allocated", 0),
                                tutti::Array::register_memory("vector", none.data(), 0),
                                tutti::Array::register_memory("within", &tiled.words[1], 0),
                                tiled.whole.slice(16, 0), tiled.whole.slice(TILE_BYTES, 0)};
    for (const tutti::Array &empty : all) {
        pair.fill(pair.on[0], empty, 7).wait();
        pair.spawn(pair.on[1], {inout(empty)}).wait();
        pair.scheduler.spawn([](Context context) { (void)context.array(0); }, {}, tutti::with({in(empty)}))
            .wait();
        CHECK(read(empty).empty());
    }
    all[1].unregister();
    CHECK(read(tiled.whole) == Words(TILE, 1));
    tiled.check_traffic(0, 0, 0);
}

} // namespace
} // namespace arrays
