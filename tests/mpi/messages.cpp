// Tutti::mpi on real ranks. Each case starts itself again through mpiexec.
#include "support/harness.hpp"

#include <tutti/mpi.hpp>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <thread>

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace tutti;

namespace {

/// Above the size that an MPI sends without waiting for the receiver.
constexpr int large = 1U << 20U;

bool is_a_rank() { return std::getenv("TUTTI_TEST_IS_RANK") != nullptr; }

/// Returns only in the ranks.
void launch(const char *name, const char *ranks) {
    if (!is_a_rank()) {
        setenv("TUTTI_TEST_IS_RANK", "1", 1);
        CHECK(execl(LAUNCH, LAUNCH, MPIEXEC, ranks, realpath("/proc/self/exe", nullptr), name, nullptr) == 0);
    }
}

int initialize(int level = MPI_THREAD_MULTIPLE) {
    int rank = 0;
    MPI_Init_thread(nullptr, nullptr, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

tutti_status outcome(Task task) { return tutti_task_wait(task.raw(), TUTTI_FOREVER); }

std::atomic<int> cancels = 0;

} // namespace

/// Counts the component's calls, through MPI's profiling interface.
extern "C" int MPI_Cancel(MPI_Request *request) {
    ++cancels;
    return PMPI_Cancel(request);
}

/// A case on two ranks, each with one worker.
#define PAIR(name)                                                                     \
    static void pair_##name(Scheduler &scheduler, const Mpi &mpi, int rank, int peer); \
    TEST(name) {                                                                       \
        launch(#name, "2");                                                            \
        const int rank = initialize();                                                 \
        {                                                                              \
            Scheduler scheduler(1);                                                    \
            pair_##name(scheduler, Mpi(scheduler), rank, 1 - rank);                    \
        }                                                                              \
        MPI_Finalize();                                                                \
    }                                                                                  \
    static void pair_##name([[maybe_unused]] Scheduler &scheduler, const Mpi &mpi,     \
                            [[maybe_unused]] int rank, [[maybe_unused]] int peer)

PAIR(a_thousand_receives_in_the_opposite_order_to_their_sends_need_one_worker) {
    constexpr int count = 1000;
    std::vector<int> sent(count);
    std::vector<int> received(count, -1);
    std::iota(sent.begin(), sent.end(), rank * count);
    int checked = 0;
    for (int tag = count - 1; tag >= 0; --tag) {
        const auto check_it = [&, tag] {
            CHECK_EQ(received[tag], peer * count + tag);
            ++checked;
        };
        scheduler.spawn(check_it, mpi.receive(&received[tag], 1, MPI_INT, peer, tag));
    }
    // Every receive is posted, and holds no worker, before the first send.
    while (scheduler.counters().running < count) {
        usleep(1000);
    }
    scheduler.spawn([] {}).wait();
    MPI_Barrier(MPI_COMM_WORLD);
    Task last = scheduler.spawn(nullptr);
    for (int tag = 0; tag < count; ++tag) {
        last = mpi.send(&sent[tag], 1, MPI_INT, peer, tag, last);
    }
    scheduler.wait();
    CHECK_EQ(checked, count);
    CHECK_EQ(scheduler.num_active_tasks(), 1);
}

PAIR(any_request_becomes_a_task) {
    int mine = rank + 1;
    int sum = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    mpi.watch(request).wait();
    MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    scheduler.spawn([&] { CHECK_EQ(sum, 3); }, mpi.watch(request)).wait();

    int received = 0;
    MPI_Request persistent = MPI_REQUEST_NULL;
    MPI_Recv_init(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &persistent);
    for (int round = 0; round < 3; ++round) {
        MPI_Status status;
        MPI_Start(&persistent);
        const Task task = mpi.watch(persistent, "again", &status);
        MPI_Send(&round, 1, MPI_INT, peer, 10 + round, MPI_COMM_WORLD);
        task.wait();
        CHECK(received == round && status.MPI_SOURCE == peer && status.MPI_TAG == 10 + round);
    }
    MPI_Request_free(&persistent);
}

PAIR(a_body_continues_after_the_requests_that_it_attaches) {
    const std::vector<int> sent(large, rank);
    std::vector<int> received(large, -1);
    scheduler.spawn([&](Context context) {
        if (context.instance() == 1) {
            CHECK_EQ(std::count(received.begin(), received.end(), peer), large);
            return;
        }
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(sent.data(), large, MPI_INT, peer, 0, MPI_COMM_WORLD, &request);
        mpi.attach(context, request);
        MPI_Irecv(received.data(), large, MPI_INT, peer, 0, MPI_COMM_WORLD, &request);
        mpi.attach(context, request, MPI_STATUS_IGNORE);
        context.continue_after();
    });
    scheduler.wait();
}

PAIR(an_mpi_error_fails_the_task) {
    int numbers[4] = {};
    int one = 0;
    const Task astray = mpi.send(numbers, 1, MPI_INT, 99, 0);
    CHECK_STATUS(outcome(astray), TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "send to rank 99, tag 0");
    CHECK_CONTAINS(tutti_last_error(), "nvalid rank");

    const Task truncated = mpi.receive(&one, 1, MPI_INT, peer, 0);
    mpi.send(numbers, 4, MPI_INT, peer, 0).wait();
    CHECK_STATUS(outcome(scheduler.spawn(nullptr, truncated)), TUTTI_DEPENDENCY_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "truncated");

    mpi.send(&rank, 1, MPI_INT, peer, 1).wait();
    mpi.receive(&one, 1, MPI_INT, peer, 1).wait();
    CHECK_EQ(one, peer);
}

PAIR(a_send_whose_dependency_fails_sends_nothing) {
    const int numbers[2] = {1, 2};
    int received = 0;
    const Task failed = scheduler.spawn([] { throw TaskError(1, "no"); });
    CHECK_STATUS(outcome(mpi.send(&numbers[0], 1, MPI_INT, peer, 0, failed)), TUTTI_DEPENDENCY_FAILED);
    mpi.send(&numbers[1], 1, MPI_INT, peer, 0).wait();
    mpi.receive(&received, 1, MPI_INT, peer, 0).wait();
    CHECK_EQ(received, 2);
}

PAIR(destroying_the_scheduler_cancels_pending_receives) {
    int numbers[2] = {-1, -1};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&numbers[0], 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    const Task watched = mpi.watch(request);
    const Task posted = mpi.receive(&numbers[1], 1, MPI_INT, peer, 0);
    const Task dependent = scheduler.spawn([] { CHECK(false); }, posted);
    scheduler.destroy();
    for (const Task task : {watched, posted, dependent}) {
        CHECK_STATUS(outcome(task), TUTTI_CANCELLED);
    }

    // MPI has forgotten them, so a later message goes to a later receive.
    MPI_Barrier(MPI_COMM_WORLD);
    int received = -1;
    MPI_Sendrecv(&rank, 1, MPI_INT, peer, 0, &received, 1, MPI_INT, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(received == peer && numbers[0] == -1 && numbers[1] == -1);
}

PAIR(destroying_the_scheduler_finishes_sends_and_collectives) {
    std::vector<int> numbers(large, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        const Task sent = mpi.send(numbers.data(), large, MPI_INT, peer, 0);
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        const Task met = mpi.watch(request);
        scheduler.destroy();
        CHECK_OK(outcome(sent));
        CHECK_OK(outcome(met));
        CHECK_EQ(cancels.load(), 0);
    } else {
        // Long enough for the other rank to be asked to give up.
        sleep(1);
        mpi.receive(numbers.data(), large, MPI_INT, peer, 0).wait();
        CHECK_EQ(std::count(numbers.begin(), numbers.end(), 0), large);
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        mpi.watch(request).wait();
    }
}

PAIR(a_collective_is_not_cancelled_however_late_the_others_come) {
    int sums[2] = {1, 10};
    MPI_Request requests[2];
    if (rank == 1) {
        // The other rank's receive, which it began together with the collectives, has been cancelled by then.
        MPI_Recv(nullptr, 0, MPI_INT, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 2; ++i) {
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
    }
    const Task watched = mpi.watch_collective(requests[0]);
    const Task attached =
        scheduler.spawn([&](Context context) { mpi.attach_collective(context, requests[1]); });
    std::thread messenger;
    if (rank == 0) {
        MPI_Request receive = MPI_REQUEST_NULL;
        MPI_Irecv(nullptr, 0, MPI_INT, peer, 0, MPI_COMM_WORLD, &receive);
        messenger = std::thread([peer, task = mpi.watch(receive)] {
            CHECK_STATUS(outcome(task), TUTTI_CANCELLED);
            MPI_Send(nullptr, 0, MPI_INT, peer, 1, MPI_COMM_WORLD);
        });
    }
    scheduler.destroy();
    if (messenger.joinable()) {
        messenger.join();
    }
    CHECK_OK(outcome(watched));
    CHECK_OK(outcome(attached));
    CHECK(sums[0] == 2 && sums[1] == 20);
    CHECK_EQ(cancels.load(), rank == 0 ? 1 : 0);
}

PAIR(a_datatype_may_be_freed_when_the_call_returns) {
    // An attribute counts the copies of the type that MPI has.
    static std::atomic<int> copies = 1;
    const auto on_copy = [](MPI_Datatype, int, void *, void *value, void *out, int *keep) {
        ++copies;
        *static_cast<void **>(out) = value;
        *keep = 1;
        return MPI_SUCCESS;
    };
    const auto on_free = [](MPI_Datatype, int, void *, void *) { return --copies, MPI_SUCCESS; };
    const auto integers = [](int count) {
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Type_contiguous(count, MPI_INT, &type);
        MPI_Type_commit(&type);
        return type;
    };
    int key = MPI_KEYVAL_INVALID;
    MPI_Type_create_keyval(on_copy, on_free, &key, nullptr);
    MPI_Datatype two = integers(2);
    MPI_Type_set_attr(two, key, nullptr);

    const int sent[5] = {1, 2, 3, 4, 5};
    int received[5] = {};
    std::atomic<bool> is_open = false;
    const Task gate = scheduler.spawn_poll([&](bool) { return is_open.load(); });
    const Task failed = scheduler.spawn([] { throw TaskError(1, "no"); });
    const Task send = mpi.send(sent, 1, two, peer, 0, gate);
    const Task receive = mpi.receive(received, 1, two, peer, 0, gate);
    const Task skipped = mpi.send(sent, 1, two, peer, 1, {gate, failed});
    CHECK(tutti_mpi_send(mpi.raw(), sent, 1, two, peer, 2, nullptr, 1, nullptr, nullptr) != TUTTI_OK);
    MPI_Type_free(&two);
    // It tends to get the handle that has just been freed.
    MPI_Datatype five = integers(5);
    is_open = true;
    send.wait();
    receive.wait();
    CHECK_STATUS(outcome(skipped), TUTTI_DEPENDENCY_FAILED);
    CHECK(received[0] == 1 && received[1] == 2 && received[2] == 0);
    CHECK_EQ(copies.load(), 0);
    MPI_Type_free(&five);
    MPI_Type_free_keyval(&key);
}

TEST(a_request_on_another_communicator_fails_only_its_task) {
    launch("a_request_on_another_communicator_fails_only_its_task", "2");
    const int peer = 1 - initialize();
    // Made first, so that it does not inherit Tutti's handler.
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    {
        const Scheduler scheduler(1);
        const Mpi mpi(scheduler);
        const int numbers[4] = {7};
        int one = 0;
        const auto receive = [&] {
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Irecv(&one, 1, MPI_INT, peer, 0, other, &request);
            return request;
        };
        const auto send = [&](int count, Task receiver) {
            MPI_Send(numbers, count, MPI_INT, peer, 0, other);
            return outcome(receiver);
        };
        CHECK_STATUS(send(4, mpi.watch(receive())), TUTTI_TASK_FAILED);
        CHECK_CONTAINS(tutti_last_error(), "truncated");
        CHECK_STATUS(send(4, scheduler.spawn([&](Context context) { mpi.attach(context, receive()); })),
                     TUTTI_TASK_FAILED);
        CHECK_CONTAINS(tutti_last_error(), "truncated");

        MPI_Request persistent = MPI_REQUEST_NULL;
        MPI_Recv_init(&one, 1, MPI_INT, peer, 0, other, &persistent);
        MPI_Start(&persistent);
        CHECK_STATUS(send(4, mpi.watch(persistent)), TUTTI_TASK_FAILED);
        MPI_Request_free(&persistent);

        one = 0;
        CHECK_OK(send(1, mpi.watch(receive())));
        CHECK_EQ(one, 7);
    }
    MPI_Comm_free(&other);
    MPI_Finalize();
}

PAIR(bad_input_is_refused) {
    tutti_mpi *other = nullptr;
    CHECK_STATUS(tutti_mpi_create(scheduler.raw(), MPI_COMM_NULL, &other), TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(tutti_mpi_create(scheduler.raw(), MPI_COMM_WORLD, nullptr), TUTTI_INVALID_ARGUMENT);
    const auto refused = [](tutti_status status) {
        CHECK(status == TUTTI_INVALID_ARGUMENT || status == TUTTI_INVALID_HANDLE);
        CHECK(*tutti_last_error() != 0);
        tutti_set_last_error(TUTTI_TIMEOUT, "");
    };
    tutti_array *array = nullptr;
    CHECK_OK(tutti_array_register(&peer, sizeof peer, nullptr, &array));
    const auto all_four = [&](const tutti_mpi *of, const tutti_task *after, size_t count,
                              const tutti_task_options *with) {
        refused(tutti_mpi_send(of, &rank, 1, MPI_INT, 0, 0, after, count, with, nullptr));
        refused(tutti_mpi_receive(of, &rank, 1, MPI_INT, 0, 0, nullptr, after, count, with, nullptr));
        refused(tutti_mpi_send_array(of, array, 0, 0, after, count, with, nullptr));
        refused(tutti_mpi_receive_array(of, array, 0, 0, nullptr, after, count, with, nullptr));
    };
    tutti_barrier *barrier = nullptr;
    uint64_t zeros[16] = {};
    CHECK_OK(tutti_barrier_create(&barrier));
    for (void *wrong : std::initializer_list<void *>{nullptr, barrier, zeros}) {
        refused(tutti_mpi_create(static_cast<tutti_scheduler *>(wrong), MPI_COMM_WORLD, &other));
        refused(tutti_mpi_destroy(static_cast<tutti_mpi *>(wrong)));
        refused(
            tutti_mpi_watch(static_cast<tutti_mpi *>(wrong), MPI_REQUEST_NULL, nullptr, nullptr, nullptr));
        refused(tutti_mpi_attach(static_cast<tutti_mpi *>(wrong), nullptr, MPI_REQUEST_NULL, nullptr));
        CHECK(tutti_mpi_attach(mpi.raw(), static_cast<tutti_context *>(wrong), MPI_REQUEST_NULL, nullptr) !=
              TUTTI_OK);
        refused(
            tutti_mpi_watch_collective(static_cast<tutti_mpi *>(wrong), MPI_REQUEST_NULL, nullptr, nullptr));
        refused(tutti_mpi_attach_collective(static_cast<tutti_mpi *>(wrong), nullptr, MPI_REQUEST_NULL));
        auto *no_array = static_cast<tutti_array *>(wrong);
        refused(tutti_mpi_send_array(mpi.raw(), no_array, 0, 0, nullptr, 0, nullptr, nullptr));
        refused(tutti_mpi_receive_array(mpi.raw(), no_array, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
        all_four(static_cast<tutti_mpi *>(wrong), nullptr, 0, nullptr);
    }
    const tutti_task_options unsized{};
    all_four(mpi.raw(), nullptr, 1, nullptr);
    all_four(mpi.raw(), zeros, 1, nullptr);
    all_four(mpi.raw(), zeros, SIZE_MAX, nullptr);
    all_four(mpi.raw(), nullptr, 0, &unsized);
    CHECK_OK(tutti_barrier_destroy(barrier));
    CHECK_OK(tutti_array_destroy(array));
    const auto column = tutti::TypedArray<int, 2>::allocate("matrix", {2, 2}).column(0);
    refused(tutti_mpi_receive_array(mpi.raw(), column.raw(), 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
    const auto send = [&](int count, const tutti_task_options &options) {
        return tutti_mpi_send(mpi.raw(), &rank, count, MPI_INT, peer, 0, nullptr, 0, &options, nullptr);
    };
    tutti_task_options options = TaskOptions{}.raw();
    CHECK_STATUS(send(-1, options), TUTTI_INVALID_ARGUMENT);
    CHECK_CONTAINS(tutti_last_error(), "`count` is -1");
    options.flags = TUTTI_TASK_DEFERRED;
    CHECK_STATUS(send(1, options), TUTTI_INVALID_ARGUMENT);
    CHECK_EQ(scheduler.num_active_tasks(), 1);

    // The options of an older program, and of a newer one.
    struct {
        tutti_task_options known;
        uint64_t later;
    } sized = {options, 1};
    const auto send_sized = [&](uint32_t size) {
        sized.known.struct_size = size;
        return tutti_mpi_send(mpi.raw(), &rank, 1, MPI_INT, MPI_PROC_NULL, 0, nullptr, 0, &sized.known,
                              nullptr);
    };
    CHECK_OK(send_sized(offsetof(tutti_task_options, flags)));
    sized.known.flags = 0;
    CHECK_STATUS(send_sized(sizeof sized), TUTTI_INVALID_ARGUMENT);
    sized.later = 0;
    CHECK_OK(send_sized(sizeof sized));
    scheduler.wait();

    // Only MPI can judge these, so they fail their tasks.
    for (const Task task :
         {mpi.send(static_cast<int *>(nullptr), 1, MPI_INT, 0, 0), mpi.send(&rank, 1, MPI_INT, 99, 0),
          mpi.send(&rank, 1, MPI_INT, 0, -5), mpi.send(&rank, 1, MPI_DATATYPE_NULL, 0, 0)}) {
        CHECK_STATUS(outcome(task), TUTTI_TASK_FAILED);
    }
}

TEST(mpi_must_be_running_with_the_highest_thread_level) {
    launch("mpi_must_be_running_with_the_highest_thread_level", "1");
    const Scheduler scheduler(1);
    tutti_mpi *mpi = nullptr;
    CHECK_STATUS(tutti_mpi_create(scheduler.raw(), MPI_COMM_WORLD, &mpi), TUTTI_INVALID_STATE);
    CHECK_CONTAINS(tutti_last_error(), "MPI_Init_thread");
    initialize(MPI_THREAD_FUNNELED);
    CHECK_STATUS(tutti_mpi_create(scheduler.raw(), MPI_COMM_WORLD, &mpi), TUTTI_UNSUPPORTED);
    CHECK_CONTAINS(tutti_last_error(), "MPI gives MPI_THREAD_FUNNELED");
    MPI_Finalize();
    CHECK_STATUS(tutti_mpi_create(scheduler.raw(), MPI_COMM_WORLD, &mpi), TUTTI_INVALID_STATE);
}

TEST(a_send_after_finalize_fails) {
    launch("a_send_after_finalize_fails", "1");
    const int rank = initialize();
    const Scheduler scheduler(1);
    const Mpi mpi(scheduler);
    MPI_Finalize();
    CHECK_STATUS(outcome(mpi.send(&rank, 1, MPI_INT, 0, 0)), TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "before MPI_Finalize");
}

TEST(the_hosts_own_errors_stay_fatal) {
    if (const pid_t child = is_a_rank() ? 0 : fork(); child != 0) {
        int status = 0;
        CHECK_EQ(waitpid(child, &status, 0), child);
        // The harness fails with 1, and MPI with the class of the error.
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) > 1);
        return;
    }
    launch("the_hosts_own_errors_stay_fatal", "2");
    const int rank = initialize();
    const Scheduler scheduler(1);
    const Mpi mpi(scheduler);
    if (rank == 0) {
        MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}

// Managed arrays

PAIR(messages_of_arrays_are_ordered_by_access_modes_on_any_device) {
    const Device device = Device::simulated();
    const Placement placement = Placement::on(device);
    const Array array = Array::allocate("ball", large * sizeof(int));
    const auto add_one = [](Context context) {
        std::for_each(context.array<int>(0), context.array<int>(0) + large, [](int &cell) { ++cell; });
    };
    constexpr int passes = 9;
    if (rank == 0) {
        scheduler.spawn([](Context context) { std::fill_n(context.array<int>(0), large, 0); }, {},
                        on(placement, {out(array)}));
    }
    for (int pass = 0; pass < passes; ++pass) {
        if (pass % 2 == rank) {
            scheduler.spawn(add_one, {},
                            pass % 3 == 0 ? with({inout(array)}) : on(placement, {inout(array)}));
            mpi.send(array, peer, 0);
            // It must not reach the message.
            scheduler.spawn(add_one, {}, with({inout(array)}));
        } else {
            mpi.receive(array, peer, 0);
        }
    }
    const auto cells = array.acquire<const int>();
    CHECK_EQ(std::count(cells.begin(), cells.end(), rank == 0 ? passes + 1 : passes), large);
    scheduler.wait();
}

PAIR(slices_are_exchanged_in_place) {
    int cells[3] = {rank, -1, -2};
    const Array array = Array::register_memory("cells", cells, sizeof cells);
    const Array edge = array.slice(0, sizeof(int));
    const Array halo = array.slice(sizeof(int), sizeof(int));
    const Array border = array.slice(2 * sizeof(int), sizeof(int));
    MPI_Status status;
    mpi.receive(halo, MPI_ANY_SOURCE, MPI_ANY_TAG, {}, {}, &status);
    mpi.receive(border, MPI_PROC_NULL, 0);
    mpi.send(edge, peer, 5);
    array.unregister();
    CHECK(cells[0] == rank && cells[1] == peer && cells[2] == -2 && status.MPI_TAG == 5);
}

PAIR(a_message_that_does_not_fill_its_array_fails_the_receive_and_the_readers) {
    const Array array = Array::allocate("wide", 16);
    mpi.send(&rank, sizeof rank, MPI_BYTE, peer, 0);
    mpi.receive(array, peer, 0);
    CHECK_STATUS(outcome(scheduler.spawn([] {}, {}, with({in(array)}))), TUTTI_DEPENDENCY_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "the message has 4 bytes, but the array has 16");
    CHECK_STATUS(tutti_scheduler_wait(scheduler.raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
}

PAIR(an_array_may_have_more_bytes_than_a_count_can_say) {
    // One small file, mapped again and again, saves the memory.
    constexpr size_t piece = size_t{4} << 20U;
    constexpr size_t whole = size_t{2} << 30U;
    constexpr size_t size = whole + 3;
    const int file = memfd_create("piece", 0);
    CHECK_EQ(ftruncate(file, piece), 0);
    constexpr int use = PROT_READ | PROT_WRITE;
    void *start = mmap(nullptr, size, use, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(start != MAP_FAILED);
    char *bytes = static_cast<char *>(start);
    for (size_t offset = 0; offset < whole; offset += piece) {
        CHECK(mmap(bytes + offset, piece, use, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
    }
    bytes[0] = bytes[size - 1] = rank == 0 ? 'x' : '?';
    const Array array = Array::register_memory("huge", bytes, size);
    (rank == 0 ? mpi.send(array, peer, 0) : mpi.receive(array, peer, 0)).wait();
    array.unregister();
    CHECK(bytes[0] == 'x' && bytes[size - 1] == 'x');
}
