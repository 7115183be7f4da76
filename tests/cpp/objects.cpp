// Owners, views, and the parameter types.
#include "thrown.hpp"

#include <tutti/tutti.hpp>

#include <array>
#include <atomic>

using namespace std::chrono_literals;
using namespace tutti;

namespace {

template <class... T>
constexpr bool move_only =
    (... && (!std::is_copy_constructible_v<T> && !std::is_copy_assignable_v<T> &&
             std::is_nothrow_move_constructible_v<T> && std::is_nothrow_move_assignable_v<T>));

static_assert(move_only<Scheduler, OwnedTask, Barrier, Space, Worker, Placement, Array>);
static_assert(std::is_trivially_copyable_v<Task> && std::is_trivially_copyable_v<SchedulerRef>);
static_assert(!std::is_constructible_v<Task, OwnedTask> &&
              !std::is_constructible_v<PlacementRef, Placement> && !std::is_constructible_v<ArrayRef, Array>);

static_assert(Timeout(2ms).raw() == 2'000'000 && Timeout(1.5us).raw() == 1500 && Timeout(-1s).raw() == 0);
static_assert(Timeout(std::chrono::hours::max()).raw() == TUTTI_FOREVER && forever.raw() == TUTTI_FOREVER);

} // namespace

TEST(moving_hands_an_object_over_and_destroys_the_one_replaced) {
    OwnedTask first("first");
    OwnedTask second("second");
    const Task replaced = second;
    const Task kept = first;
    second = std::move(first);
    CHECK_EQ(second, kept);
    CHECK_ERROR(replaced.wait(), TUTTI_CANCELLED, "'second' was released");

    const OwnedTask adopted(adopt, second.disown());
    CHECK(!second);
    CHECK_EQ(adopted.state(), TUTTI_TASK_STATE_CREATED);
    CHECK_EQ(adopted.name(), "first");
}

TEST(an_empty_handle_is_refused) {
    Barrier barrier;
    barrier.destroy();
    barrier.destroy();
    CHECK_ERROR(barrier.wait(), TUTTI_INVALID_ARGUMENT, "barrier");
    CHECK_ERROR(SchedulerRef().spawn(nullptr), TUTTI_INVALID_ARGUMENT, "scheduler");
    CHECK_STATUS(THROWN(Error, (void)Task().cancel()).status(), TUTTI_INVALID_HANDLE);
}

TEST(the_destructor_finishes_tasks_that_still_use_the_scheduler) {
    std::atomic<int> runs{0};
    {
        const Scheduler scheduler(2);
        for (int i = 0; i < 100; ++i) {
            scheduler.spawn([&] { scheduler.spawn([&] { ++runs; }); });
        }
    }
    CHECK_EQ(runs, 100);
}

TEST(a_refused_destroy_keeps_the_object) {
    Scheduler scheduler(SchedulerOptions{3});
    CHECK_ERROR(scheduler.spawn([&] { scheduler.destroy(); }).wait(), TUTTI_INVALID_STATE, "destroy");
    CHECK_EQ(scheduler.num_workers(), 3);
    CHECK_ERROR(Scheduler{1'000'000}, TUTTI_INVALID_ARGUMENT, "limit");
}

TEST(dependencies_come_in_any_contiguous_form) {
    const Scheduler scheduler(2);
    const std::array<OwnedTask, 2> owned;
    const std::vector<Task> views(owned.begin(), owned.end());
    const tutti_task raw[] = {owned[0].raw(), owned[1].raw()};
    const Task joins[] = {scheduler.spawn(nullptr, owned),
                          scheduler.spawn(nullptr, views),
                          scheduler.spawn(nullptr, raw),
                          scheduler.spawn(nullptr, {views.data(), views.size()}),
                          scheduler.spawn(nullptr, {owned[0], views[1]}),
                          scheduler.spawn(nullptr, {owned[1]}),
                          scheduler.spawn(nullptr, owned[1])};
    scheduler.spawn_task(owned[0]);
    owned[0].wait();
    for (const Task join : joins) {
        CHECK_EQ(join.state(), TUTTI_TASK_STATE_SPAWNED);
    }
    scheduler.spawn_task(owned[1]);
    scheduler.spawn(nullptr, joins).wait();
}

TEST(a_timeout_is_an_error_for_wait_and_false_for_wait_for) {
    const Scheduler scheduler(1);
    const Space space("bar");
    scheduler.spawn_task(space[1], nullptr, space[-1]);
    CHECK(!space.wait_for(0s));
    CHECK_ERROR(space[1].wait(1ms), TUTTI_TIMEOUT, "bar[-1]");
    scheduler.spawn_task(space[-1]);
    CHECK(space.wait_for(1h));
    CHECK(!space[1].cancel());
}

TEST(options_reach_the_task_by_both_kinds_of_spawn) {
    const Scheduler scheduler(SchedulerOptions{0, TUTTI_SCHEDULER_HOST_WORKERS_ONLY});
    int payload = 0;
    const OwnedTask high;
    const Task low = scheduler.spawn(nullptr, {}, {"low", -1, &payload, true});
    scheduler.spawn_task(high, nullptr, {}, {std::string(300, 'h'), 1, &payload, true});
    const Task middle = scheduler.spawn([](Context context) { context.defer(); });
    CHECK_EQ(low.name(), "low");
    CHECK_EQ(high.name(), std::string(300, 'h'));

    const Worker worker(scheduler);
    worker.enqueue();
    for (const Task expected : {Task(high), middle, low}) {
        CHECK(worker.wait());
        const auto [task, host_task] = worker.get_task();
        CHECK_EQ(task, expected);
        CHECK(host_task == (task == middle ? nullptr : &payload));
        worker.run_task();
        CHECK_EQ(task.state(), TUTTI_TASK_STATE_RUNAHEAD);
    }
    high.complete();
    middle.complete();
    low.complete(5, "lost");
    CHECK_ERROR(scheduler.wait(), TUTTI_TASK_FAILED, "'low' failed with code 5: lost");
}

TEST(a_barrier_counts_tasks_and_notifications) {
    const Scheduler scheduler(1);
    const Barrier barrier;
    const OwnedTask gate;
    barrier.add_count(1);
    barrier.add_tasks(scheduler.spawn([&] { barrier.notify(); }, gate));
    CHECK_EQ(barrier.num_incomplete(), 2);
    scheduler.spawn_task(gate);
    barrier.wait();
    CHECK_STATUS(THROWN(Error, barrier.notify()).status(), TUTTI_INVALID_STATE);
}

TEST(a_worker_reports_what_it_has) {
    const Scheduler scheduler(1);
    const Worker worker(scheduler);
    worker.enqueue();
    CHECK_EQ(worker.wait_for(0s), Worker::State::idle);
    int payload = 0;
    const Task task = scheduler.spawn(nullptr, {}, {"", 0, &payload});
    CHECK_EQ(worker.wait_for(forever), Worker::State::assigned);
    worker.continue_after();
    CHECK(worker.wait());
    worker.task_cleanup(3, "dropped");
    CHECK_ERROR(task.wait(), TUTTI_TASK_FAILED, "code 3: dropped");
    worker.stop();
    CHECK(!worker.wait());
}

TEST(a_host_object_gets_both_callbacks) {
    struct Host {
        void launch(void *, void *worker) noexcept {
            ++launches;
            static_cast<Worker *>(worker)->run_task();
        }
        void stop() noexcept { ++stops; }

        int launches = 0;
        int stops = 0;
    } host;
    const Scheduler scheduler(SchedulerOptions{0, TUTTI_SCHEDULER_HOST_WORKERS_ONLY});
    scheduler.set_host(host);
    Worker worker(scheduler, &worker);
    worker.enqueue();
    scheduler.spawn([] {});
    CHECK_EQ(
        THROWN(std::out_of_range, scheduler.spawn([] { throw std::out_of_range("bar 9"); }).wait()).what(),
        "bar 9");
    CHECK_EQ(host.launches, 2);

    scheduler.increase_num_active_tasks();
    CHECK_EQ(scheduler.num_active_tasks(), 2);
    scheduler.decrease_num_active_tasks();
    CHECK_EQ(host.stops, 0);
    scheduler.decrease_num_active_tasks();
    CHECK_EQ(host.stops, 1);
}

TEST(a_placement_reaches_the_task_by_both_kinds_of_spawn) {
    const Device a = Device::simulated("a", 100), b = Device::simulated("b", 200);
    const Scheduler scheduler(1);
    scheduler.add_device(a);
    scheduler.add_device(b);
    CHECK_EQ(scheduler.devices(), std::vector<DeviceRef>{a, b});

    const Placement placement = Placement::on(a, 101);
    CHECK_ERROR(scheduler.spawn([] {}, {}, on(placement)), TUTTI_INVALID_ARGUMENT, "101 bytes of device 'a'");
    placement.add_alternative({Requirement::any(TUTTI_ARCHITECTURE_CPU, 150, 30), {a, 10}});
    const auto body = [&](Context context) {
        CHECK_EQ(context.task().devices(), std::vector<DeviceRef>{b, a});
        CHECK_EQ(context.device(1), a);
        CHECK(context.stream(1) != context.stream());
        CHECK(b.usage().memory_bytes == 150 && b.usage().vcus == 30);
    };
    const OwnedTask first;
    const Task second = scheduler.spawn(body, first, on(placement));
    CHECK_EQ(second.readiness(), TUTTI_TASK_READINESS_INITIAL);
    scheduler.spawn_task(first, body, {}, on(placement));
    scheduler.wait();
    CHECK(scheduler.counters().completed >= 2);
    CHECK_ERROR(Placement::on(DeviceRef()), TUTTI_INVALID_ARGUMENT, "empty");
}

TEST(a_mover_is_told_what_to_move_and_its_exception_reaches_the_wait) {
    const Device device = Device::simulated();
    const auto mover = [&](const Transfer &transfer) {
        if (transfer.mode == TUTTI_ACCESS_OUT) {
            throw std::length_error("no room");
        }
        CHECK(transfer.device == device && transfer.array.offset() == 10 && transfer.array.size() == 20);
        CHECK(transfer.array.is_tracked(device) && transfer.array.num_active_tasks(device) == 1);
    };
    const Array whole = Array::declare("parts", 100, mover);
    const Array slice = whole.slice(10, 20);
    const Placement placement = Placement::on(device);
    const Scheduler scheduler(1);
    scheduler.spawn([] {}, {}, on(placement, {in(slice)})).wait();
    whole.set_tracked(device, false);
    CHECK(!slice.is_tracked(device));
    const OwnedTask task;
    scheduler.spawn_task(task, [] {}, {}, on(placement, {out(whole)}));
    CHECK_EQ(THROWN(std::length_error, task.wait()).what(), "no room");
}

TEST(a_host_worker_can_tell_a_data_task_from_another) {
    int payload = 0;
    const Array array = Array::declare_for_workers("parts", 100, &payload);
    const Scheduler scheduler(1);
    const Task owner = scheduler.spawn([] {}, {}, on({}, {inout(array)}));
    const Worker worker(scheduler);
    worker.enqueue();
    CHECK(worker.wait() && !Transfer::of(owner));
    const std::optional<Transfer> transfer = Transfer::of(worker.get_task().task);
    CHECK(transfer && transfer->owner == owner && transfer->array == array);
    worker.task_presync();
    worker.task_cleanup();
    owner.wait();
}

TEST(the_version_and_the_names_of_statuses_are_the_librarys) {
    CHECK_EQ(version(), std::to_string(TUTTI_VERSION_MAJOR) + '.' + std::to_string(TUTTI_VERSION_MINOR) +
                            '.' + std::to_string(TUTTI_VERSION_PATCH));
    CHECK_EQ(status_name(TUTTI_DEADLOCK), "TUTTI_DEADLOCK");
}

TEST(options_are_named_and_a_view_is_sliced_in_one_expression) {
    const Array whole = Array::allocate("whole", 64);
    const Array part = ArrayRef(whole).slice(16, 8);
    CHECK(part.offset() == 16 && part.size() == 8);
    const Scheduler scheduler(1);
    const TaskOptions first = with({out(part)}).named("first");
    std::string names;
    const auto body = [&](Context context) {
        CHECK(context.array(0) != nullptr);
        names += context.task().name();
    };
    scheduler.spawn(body, {}, first.named("other "));
    scheduler.spawn(body, {}, first).wait();
    CHECK_EQ(names, "other first");
}

TEST(a_count_whose_bytes_overflow_is_refused) {
    const Scheduler scheduler(1);
    const Device cpu = Device::cpu();
    const Memory memory(cpu, 64);
    const size_t wraps_to_one = SIZE_MAX / sizeof(int32_t) + 2;
    CHECK_ERROR(Stream(scheduler, cpu).fill(memory, 7, wraps_to_one), TUTTI_INVALID_ARGUMENT, "range");
    CHECK_ERROR(Scope().set("x", memory.data<int32_t>(), wraps_to_one), TUTTI_INVALID_ARGUMENT, "bytes");
}
