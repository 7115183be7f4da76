// Reductions, and tasks that commute.
#include "array/support.hpp"

#include <limits>

namespace arrays {
namespace {

using tutti::TypedArray, tutti::View, tutti::commute, tutti::reduce_sum;

template <class T> void check_built_in_reductions() {
    const tutti::Scheduler scheduler(3);
    std::vector<T> values{5, 5, 5};
    const TypedArray<T> array("numbers", values);
    const auto each = array.tiles(1);
    for (int i = 1; i <= 12; ++i) {
        scheduler.spawn(reduce_sum(each.tile(0)), tutti::reduce_min(each.tile(1)),
                        tutti::reduce_max(each.tile(2)),
                        [value = static_cast<T>(i)](View<T> sum, View<T> least, View<T> most) {
                            sum(0) += value;
                            least(0) = std::min(least(0), value);
                            most(0) = std::max(most(0), value);
                        });
    }
    array.unregister();
    CHECK(values == std::vector<T>{83, 1, 12});
}

TEST(sums_minima_and_maxima_include_the_old_contents) {
    check_built_in_reductions<int8_t>();
    check_built_in_reductions<uint16_t>();
    check_built_in_reductions<int64_t>();
    check_built_in_reductions<float>();
    check_built_in_reductions<double>();
}

TEST(reducing_tasks_wait_for_nobody_and_share_few_copies) {
    const tutti::Scheduler scheduler(2);
    const auto total = TypedArray<double>::allocate("total", 1);
    const tutti::OwnedTask gate;
    scheduler.spawn(out(total), Task(gate.raw()), [](View<double> own) { own(0) = 0.5; });
    std::vector<double *> copies(500);
    for (double *&copy : copies) {
        scheduler.spawn(reduce_sum(total), [&copy](View<double> own) { ++*(copy = own.data); }).wait();
    }
    CHECK(std::count(copies.begin(), copies.end(), copies[0]) == 500);
    const Task reader = scheduler.spawn(in(total), [](View<const double> own) { CHECK(own(0) == 500.5); });
    CHECK_THROWN(total.read(briefly), TUTTI_TIMEOUT, "array 'total' is in use");
    scheduler.spawn_task(gate);
    reader.wait();
}

TEST(a_reduction_of_no_contents_starts_from_its_identity_and_outlives_its_scheduler) {
    const auto array = TypedArray<float, 2>::allocate("extremes", {2, 2});
    array.row(0).overwrite()(0, 0) = 7;
    array.tile({0, 1}, {1, 1}).overwrite()(0, 0) = -7;
    tutti::Scheduler(2).spawn(tutti::reduce_max(array),
                              [](View<float, 2> own) { own(0, 0) = own(0, 1) = own(1, 0) = -1; });
    const auto found = array.read();
    CHECK(found(0, 0) == 7 && found(0, 1) == -1 && found(1, 0) == -1);
    CHECK(found(1, 1) == -std::numeric_limits<float>::infinity());
}

TEST(the_hosts_own_operator_reduces_any_elements_on_any_kind_of_worker) {
    struct Best {
        int value, position;
    };
    for (const Way way : WAYS) {
        const Runtime runtime(way, 2);
        const tutti::SchedulerRef scheduler(runtime);
        const auto alive = std::make_shared<int>();
        auto best = TypedArray<Best>::allocate("best", 1);
        const auto better = [alive](Best one, Best other) { return other.value > one.value ? other : one; };
        CHECK_THROWN(scheduler.spawn(tutti::reduce_custom(best), nullptr), TUTTI_INVALID_STATE,
                     "it has no operator");
        best.set_reduction({-1, -1}, better);
        for (int i = 0; i < 100; ++i) {
            scheduler.spawn(tutti::reduce_custom(best),
                            [&, i](View<Best> own) { own(0) = better(own(0), {i * 37 % 100, i}); });
        }
        scheduler.spawn(in(best), [](View<const Best> own) { CHECK_EQ(own(0).position, 27); }).wait();
        best.set_reduction({}, [](Best, Best) -> Best { throw std::runtime_error("no"); });
        until([&] { return alive.use_count() == 2; });
        scheduler.spawn(tutti::reduce_custom(best), [](View<Best>) {});
        CHECK_THROWN(best.read(), TUTTI_DEPENDENCY_FAILED,
                     "the reduction of array 'best' could not be combined");
    }
}

TEST(a_failed_member_spoils_the_result_of_a_reduction_and_no_other_member) {
    const tutti::Scheduler scheduler(2);
    std::vector<int> values(1);
    const TypedArray<int> total("total", values);
    for (const bool is_read_by_task : {false, true}) {
        const Task failed =
            scheduler.spawn(reduce_sum(total), [](View<int>) { throw std::runtime_error("no luck"); });
        CHECK_STATUS(outcome(failed.raw()), TUTTI_TASK_FAILED);
        scheduler.spawn(reduce_sum(total), [](View<int> own) { ++own(0); }).wait();
        if (is_read_by_task) {
            CHECK_ERROR(outcome(scheduler.spawn(in(total), nullptr).raw()), TUTTI_DEPENDENCY_FAILED,
                        "no luck");
        }
        void *address = nullptr;
        CHECK_ERROR(tutti_array_acquire(total.raw(), TUTTI_ACCESS_IN, TUTTI_FOREVER, &address),
                    TUTTI_DEPENDENCY_FAILED, "no luck");
        total.overwrite()(0) = 3;
        scheduler.spawn(reduce_sum(total), [](View<int> own) { ++own(0); });
        CHECK_EQ(total.read()(0), 4);
    }
}

TEST(a_failed_reader_spoils_the_next_reduction_whoever_combines_it) {
    const tutti::Scheduler scheduler(2);
    for (const bool is_combined_by_task : {false, true}) {
        std::vector<int> values(1);
        const TypedArray<int> total("total", values);
        scheduler.spawn(in(total), [](View<const int>) { throw std::runtime_error("no luck"); });
        scheduler.spawn(reduce_sum(total), [](View<int> own) { ++own(0); });
        if (is_combined_by_task) {
            total.write_back(scheduler);
        }
        CHECK_ERROR(tutti_array_unregister(total.raw(), TUTTI_FOREVER), TUTTI_DEPENDENCY_FAILED, "no luck");
    }
}

TEST(unregistering_waits_for_the_other_members_after_one_has_failed) {
    const tutti::Scheduler scheduler(2);
    std::vector<int> values(1);
    const TypedArray<int> total("total", values);
    std::atomic<int> step{0};
    const Task failed =
        scheduler.spawn(reduce_sum(total), [](View<int>) { throw std::runtime_error("no luck"); });
    CHECK_STATUS(outcome(failed.raw()), TUTTI_TASK_FAILED);
    scheduler.spawn(reduce_sum(total), [&step](View<int>) {
        step = 1;
        until([&] { return step == 2; });
    });
    until([&] { return step == 1; });
    CHECK_THROWN(total.unregister(briefly), TUTTI_TIMEOUT, "is in use");
    step = 2;
    CHECK_ERROR(tutti_array_unregister(total.raw(), TUTTI_FOREVER), TUTTI_DEPENDENCY_FAILED, "no luck");
}

TEST(the_identity_fills_bytes_with_no_contents_wherever_they_are_cut) {
    const tutti::Scheduler scheduler(1);
    const uint32_t identity = 0x04030201;
    const auto combine = [](void *, void *, const void *, size_t) { return 0; };
    const tutti_reduction keep{sizeof keep, 0, WORD, &identity, combine, nullptr, nullptr};
    const tutti::Array bytes = tutti::Array::allocate("bytes", 18);
    CHECK_OK(tutti_array_set_reduction(bytes.raw(), &keep));
    for (const uint64_t written : {2, 4, 15, 17}) {
        bytes.slice(written, 1).acquire<char>(TUTTI_ACCESS_OUT)[0] = 9;
    }
    scheduler.spawn(tutti::reduce_custom(bytes.slice(1, 16)), [] {});
    const tutti::Array rest = bytes.slice(1, 17);
    const auto found = rest.acquire<const char>();
    CHECK(std::vector<char>(found.begin(), found.end()) ==
          std::vector<char>{1, 9, 3, 9, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 9, 4, 9});
}

DEVICE_TEST(a_task_can_begin_a_reduction_in_two_slots) {
    const Pair pair(2);
    const tutti::Placement both =
        tutti::Placement::across({tutti::Requirement(pair.devices[0]), tutti::Requirement(pair.devices[1])});
    Words words(1);
    const TypedArray<uint32_t> total("total", words);
    for (const uint32_t tasks : {1U, 3U}) {
        total.overwrite()(0) = 0;
        for (uint32_t i = 0; i < tasks; ++i) {
            pair.spawn(both, {reduce_sum(total, 0), reduce_sum(total, 1)}, [&pair](Context context) {
                pair.affine(context, 0, 1, 1, 1, 0);
                pair.affine(context, 1, 1, 1, 100, 1);
            });
        }
        CHECK_EQ(total.read()(0), 101 * tasks);
    }
}

TEST(reductions_that_make_no_sense_are_refused) {
    const tutti::Scheduler scheduler(1);
    const Tiled bytes(1);
    std::vector<int> values(4);
    const TypedArray<int> array("numbers", values);
    CHECK_THROWN(scheduler.spawn(reduce_sum(bytes.whole), nullptr), TUTTI_INVALID_ARGUMENT,
                 "its elements are numbers");
    CHECK_THROWN(scheduler.spawn(reduce_sum(array), in(array.tile(3, 1)), nullptr), TUTTI_INVALID_ARGUMENT,
                 "in another way");
    CHECK_THROWN(array.acquire<int>(TUTTI_ACCESS_REDUCE_SUM), TUTTI_INVALID_ARGUMENT,
                 "must be IN, OUT or INOUT");
    const tutti::Array declared = tutti::Array::declare_for_workers("declared", 8, &values);
    CHECK_THROWN(scheduler.spawn(commute(declared), nullptr), TUTTI_INVALID_ARGUMENT, "is declared");
    const auto combine = [](void *, void *, const void *, size_t) { return 0; };
    const tutti_reduction triples{sizeof triples, 0, 3, "abc", combine, nullptr, nullptr};
    CHECK_ERROR(tutti_array_set_reduction(array.raw(), &triples), TUTTI_INVALID_ARGUMENT,
                "element size of 3 does not suit array 'numbers'");
    CHECK_OK(tutti_array_set_reduction(bytes.whole.raw(), &triples));
    CHECK_THROWN(scheduler.spawn(tutti::reduce_custom(bytes.whole), nullptr), TUTTI_INVALID_ARGUMENT,
                 "element size of 3");
}

DEVICE_TEST(each_device_reduces_into_one_copy_which_may_be_evicted) {
    for (const uint64_t room : {1, 8}) {
        const Pair pair(room);
        const Tiled other(1);
        Words words(TILE, 1);
        const TypedArray<uint32_t> total("total", words);
        const tutti::OwnedTask start;
        for (uint32_t i = 0; i < 40; ++i) {
            pair.spawn(
                pair.on[i % 2], {reduce_sum(total)},
                [&pair, i](Context context) { pair.affine(context, 0, TILE, 1, i); }, start);
            pair.spawn({}, {reduce_sum(total)}, [](Context context) { ++*context.array<uint32_t>(0); });
            pair.spawn(pair.on[i % 2], {in(other[0])}, [](Context) {}, start);
        }
        pair.scheduler.spawn_task(start);
        pair.scheduler.wait();
        CHECK(pair.devices[0].memory_used() <= 2 * TILE_BYTES);
        Words seen;
        pair.look(pair.on[1], total, seen).wait();
        CHECK(seen[0] == 821 && seen[1] == 781);
    }
}

DEVICE_TEST(a_continuation_goes_on_reducing_on_whichever_device) {
    const Pair pair(2);
    Words words(TILE);
    const TypedArray<uint32_t> total("total", words);
    pair.anywhere.add_alternative({{tutti::Device::cpu()}});
    for (int i = 0; i < 30; ++i) {
        pair.spawn(pair.anywhere, {reduce_sum(total), tutti::scratch(total)}, [&](Context context) {
            if (context.device() == tutti::Device::cpu()) {
                ++*context.array<uint32_t>(0);
            } else {
                pair.affine(context, 0, 1, 1, 1);
            }
            CHECK(context.array(1) != context.array(0));
            if (context.instance() < 2) {
                context.continue_after();
            }
        });
    }
    CHECK_EQ(read(total)[0], 90);
}

TEST(tasks_that_commute_pass_each_other_but_not_other_uses) {
    const tutti::Scheduler scheduler(3);
    const Tiled tiled(2);
    const auto append = [](uint32_t digit) {
        return [digit](Context context) {
            *context.array<uint32_t>(0) = *context.array<uint32_t>(0) * 10 + digit;
        };
    };
    const tutti::OwnedTask first_gate, second_gate;
    scheduler.spawn(append(2), first_gate, tutti::with({inout(tiled[0])}));
    scheduler.spawn(append(3), second_gate, tutti::with({commute(tiled[0])}));
    const Task passing = scheduler.spawn(commute(tiled.whole), append(4));
    scheduler.spawn(inout(tiled[0]), append(5));
    CHECK(!passing.wait_for(briefly));
    scheduler.spawn_task(first_gate);
    passing.wait();
    scheduler.spawn_task(second_gate);
    CHECK_EQ(read(tiled[0])[0], 12435);
}

TEST(tasks_that_commute_exclude_each_other_and_hold_nothing_while_they_wait) {
    const tutti::Scheduler scheduler(4);
    const Tiled tiled(5);
    tutti::TaskOptions deferred;
    deferred.deferred = true;
    const Task holder = scheduler.spawn(deferred, commute(tiled[0]), nullptr);
    const Task blocked = scheduler.spawn(commute(tiled[0]), commute(tiled[1]), nullptr);
    scheduler.spawn(commute(tiled[1]), nullptr).wait();
    CHECK(!blocked.wait_for(briefly));
    holder.complete();

    std::atomic<bool> is_used[5] = {};
    for (size_t i = 0; i < 3000; ++i) {
        const size_t pair[] = {i % 5, (i + 1 + i / 5 % 4) % 5};
        scheduler.spawn(commute(tiled[pair[0]]), commute(tiled[pair[1]]), [&is_used, pair](Context context) {
            CHECK(!is_used[pair[0]].exchange(true) && !is_used[pair[1]].exchange(true));
            ++*context.array<uint32_t>(0);
            is_used[pair[0]] = is_used[pair[1]] = false;
        });
    }
    CHECK_EQ(read(tiled[3])[0], 601);
}

TEST(a_failure_among_tasks_that_commute_spoils_the_array_and_a_wait_for_ones_own_turn_is_a_deadlock) {
    const tutti::Scheduler scheduler(2);
    const Tiled tiled(1);
    const Task parent =
        scheduler.spawn(commute(tiled[0]), [&] { scheduler.spawn(commute(tiled[0]), [] {}).wait(); });
    CHECK_STATUS(outcome(parent.raw()), TUTTI_DEADLOCK);
    CHECK_STATUS(outcome(scheduler.spawn(commute(tiled[0]), nullptr).raw()), TUTTI_DEPENDENCY_FAILED);
    CHECK_STATUS(outcome(scheduler.spawn(in(tiled[0]), nullptr).raw()), TUTTI_DEPENDENCY_FAILED);
    tiled[0].acquire<uint32_t>(TUTTI_ACCESS_OUT)[0] = 1;
    scheduler.spawn(commute(tiled[0]), nullptr).wait();
}

TEST(the_failure_of_one_of_several_tasks_that_commute_is_still_named_after_other_failures) {
    const tutti::Scheduler scheduler(1);
    const Tiled tiled(1);
    for (int i = 0; i < 2; ++i) {
        scheduler.spawn(commute(tiled[0]), [] { throw tutti::TaskError(1, "on purpose"); });
    }
    CHECK_STATUS(drain(scheduler.raw()), TUTTI_TASK_FAILED);
    const auto acquire = [&] {
        void *address = nullptr;
        return tutti_array_acquire(tiled[0].raw(), TUTTI_ACCESS_IN, TUTTI_FOREVER, &address);
    };
    for (int i = 0; i < 3; ++i) {
        CHECK_ERROR(acquire(), TUTTI_DEPENDENCY_FAILED, "on purpose");
        CHECK(tutti::OwnedTask().cancel());
    }
    scheduler.clear_failures();
    CHECK_ERROR(acquire(), TUTTI_DEPENDENCY_FAILED, "have been cleared");
}

} // namespace
} // namespace arrays
