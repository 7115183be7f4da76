// Nodes, and placing memory and threads: on this machine, then on imitated ones.
#include "machine.hpp"
#include "support.hpp"

#include <algorithm>
#include <cerrno>
#include <sched.h>

namespace numa = tutti::numa;
using Numbers = std::vector<int32_t>;

TEST(this_machine_pins_to_each_allowed_cpu_and_back) {
    cpu_set_t before, after;
    CHECK_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    for (const int32_t node : numa::nodes()) {
        for (const int32_t cpu : numa::cpus(node)) {
            const numa::Location placed = numa::pin_to_cpu(cpu);
            CHECK_EQ(placed.cpu, sched_getcpu());
            CHECK(CPU_ISSET(placed.cpu, &before));
            CHECK_EQ(placed.shortfall.empty(), CPU_ISSET(cpu, &before) != 0);
            CHECK_EQ(placed.shortfall.empty(), placed.cpu == cpu);
        }
    }
    CHECK_EQ(numa::unpin().num_cpus, CPU_COUNT(&before));
    CHECK_EQ(sched_getaffinity(0, sizeof after, &after), 0);
    CHECK(CPU_EQUAL(&before, &after));
}

TEST(this_machine_allocates_zeroed_pages_on_each_node) {
    for (const int32_t node : numa::nodes()) {
        const numa::Memory memory(node, 3 * MiB + 1);
        CHECK_EQ(reinterpret_cast<size_t>(memory.data()) % 4096, 0);
        CHECK_EQ(std::count(memory.data(), memory.data() + memory.size(), 0), memory.size());
        CHECK_EQ(memory.location().shortfall.empty(), memory.location().node == node);
        if (memory.location().node == node) {
            CHECK_EQ(numa::node_of(memory.data() + 3 * MiB), node);
        }
    }
}

TEST(bad_allocations_and_frees_are_refused) {
    const int32_t node = numa::nodes().front();
    refusal(TUTTI_INVALID_ARGUMENT, [&] { return numa::Memory(node, 0); });
    CHECK_CONTAINS(refusal(TUTTI_OUT_OF_RESOURCES, [&] { return numa::Memory(node, SIZE_MAX); }),
                   "the whole machine has");
    void *memory = nullptr;
    tutti_numa_location unsized{};
    CHECK_STATUS(tutti_numa_allocate(node, 1, &memory, &unsized), TUTTI_INVALID_ARGUMENT);
    CHECK(memory == nullptr);
    CHECK_OK(tutti_numa_free(nullptr));
    CHECK_OK(tutti_numa_allocate(node, 2, &memory, nullptr));
    CHECK_STATUS(tutti_numa_free(static_cast<char *>(memory) + 1), TUTTI_INVALID_HANDLE);
    CHECK_OK(tutti_numa_free(memory));
    CHECK_STATUS(tutti_numa_free(memory), TUTTI_INVALID_HANDLE);
}

TEST(the_topology_comes_from_sysfs) {
    const fake::Machine machine({"two_sockets"});
    CHECK(numa::nodes() == Numbers{0, 1, 2, 5});
    CHECK(numa::cpus(1) == Numbers{2, 3, 5});
    CHECK(numa::cpus(2).empty());
    CHECK_EQ(numa::memory_size(2), 16384 * MiB);
    CHECK_EQ(numa::memory_size(5), 0);
}

TEST(a_machine_without_numa_is_one_node) {
    fake::Machine machine({});
    machine.cpu_set = 0b1100;
    machine.mbind_error = machine.move_pages_error = ENOSYS;
    CHECK(numa::nodes() == Numbers{0});
    CHECK(numa::cpus(0) == Numbers{2, 3});
    const numa::Memory memory(0, 1);
    CHECK_EQ(memory.location().node, 0);
    CHECK_EQ(memory.location().shortfall, "");
}

TEST(a_garbled_topology_is_one_node) {
    const fake::Machine machine({"two_sockets"});
    machine.write("/sys/devices/system/node/node1/cpulist", "0-99999999999");
    machine.write("/sys/devices/system/cpu/online", "0-2");
    CHECK(numa::nodes() == Numbers{0});
    CHECK(numa::cpus(0) == Numbers{0, 1, 2});
}

TEST(a_node_or_cpu_that_does_not_exist_is_refused) {
    fake::Machine machine({"two_sockets"});
    for (const int32_t node : {-1, 3, INT32_MAX}) {
        const std::string why = "there is no NUMA node " + std::to_string(node) + "; this machine has 0-2,5";
        CHECK_EQ(refusal(TUTTI_INVALID_ARGUMENT, [&] { numa::pin_to_node(node); }), why);
        CHECK_EQ(refusal(TUTTI_INVALID_ARGUMENT, [&] { return numa::Memory(node, 1); }), why);
    }
    for (const int32_t cpu : {-1, 8}) {
        CHECK_CONTAINS(refusal(TUTTI_INVALID_ARGUMENT, [&] { numa::pin_to_cpu(cpu); }),
                       "this machine has 0-7");
    }
    tutti_numa_location unsized{};
    CHECK_STATUS(tutti_numa_pin_to_cpu(0, &unsized), TUTTI_INVALID_ARGUMENT);
    CHECK(machine.affinity_changes().empty());
}

TEST(a_pinned_thread_can_move_to_another_node) {
    const fake::Machine machine({"two_sockets"});
    CHECK_EQ(numa::pin_to_cpu(4).node, 0);
    const numa::Location placed = numa::pin_to_node(1);
    CHECK(placed.node == 1 && placed.cpu == -1 && placed.num_cpus == 3 && placed.shortfall.empty());
    CHECK_EQ(machine.affinity(), 0b101100);
    CHECK_EQ(numa::unpin().node, -1);
    CHECK_EQ(machine.affinity(), 0xff);
}

TEST(in_a_container_without_cpu_0_the_thread_gets_a_near_one) {
    fake::Machine machine({"two_sockets"});
    machine.cpu_set = 0b01001100;
    const numa::Location on_cpu = numa::pin_to_cpu(0);
    CHECK(on_cpu.cpu == 6 && on_cpu.node == 5);
    CHECK_EQ(on_cpu.shortfall, "CPU 0 is not among the thread's CPUs, 2-3,6");
    CHECK_EQ(numa::pin_to_node(0).shortfall, "node 0 has none of the thread's CPUs, 2-3,6");
    const numa::Location on_node = numa::pin_to_node(1);
    CHECK(on_node.num_cpus == 2 && on_node.shortfall.empty());
}

TEST(a_pin_stays_within_what_the_host_has_set) {
    const fake::Machine machine({"two_sockets"});
    numa::pin_to_cpu(0);
    cpu_set_t narrowed;
    CPU_ZERO(&narrowed);
    CPU_SET(3, &narrowed);
    CHECK_EQ(sched_setaffinity(0, sizeof narrowed, &narrowed), 0);
    CHECK_EQ(numa::pin_to_cpu(1).cpu, 3);
    CHECK_EQ(numa::unpin().cpu, 3);
}

TEST(a_node_without_cpus_or_without_memory_stands_for_its_nearest) {
    const fake::Machine machine({"two_sockets"});
    const numa::Location thread = numa::pin_to_node(2);
    CHECK_EQ(thread.node, 1);
    CHECK_EQ(thread.shortfall, "node 2 has no CPUs");
    const numa::Location far = numa::Memory(2, MiB).location();
    CHECK(far.node == 2 && far.shortfall.empty());
    const numa::Location near = numa::Memory(5, MiB).location();
    CHECK_EQ(near.node, 0);
    CHECK_EQ(near.shortfall, "node 5 has no memory");
}

TEST(memory_that_spills_from_a_full_node_is_reported) {
    fake::Machine machine({"two_sockets"});
    machine.room = 3 * MiB;
    const numa::Location placed = numa::Memory(1, 4 * MiB).location();
    CHECK_EQ(placed.node, -1);
    CHECK_CONTAINS(placed.shortfall, "node 1 had no room");
}

TEST(what_a_container_forbids_is_reported_and_copies_still_work) {
    fake::Machine machine({"two_sockets"});
    machine.mbind_error = machine.setaffinity_error = EPERM;
    const numa::Location thread = numa::pin_to_cpu(1);
    CHECK(thread.cpu == -1 && thread.num_cpus == 8);
    CHECK_CONTAINS(thread.shortfall, "refused to pin the thread: Operation not permitted");
    const numa::Location unbound = numa::Memory(1, MiB).location();
    CHECK_EQ(unbound.node, 0);
    CHECK_CONTAINS(unbound.shortfall, "refused to bind memory to node 1: Operation not permitted");
    const tutti::Scheduler scheduler(2);
    check_copy(tutti::CopyEngine(scheduler), 9 * MiB, 0, 0);

    machine.mbind_error = 0;
    machine.move_pages_error = EPERM;
    const numa::Memory unseen(1, MiB);
    CHECK_EQ(unseen.location().node, -1);
    CHECK_CONTAINS(unseen.location().shortfall, "refused to say");
    refusal(TUTTI_UNSUPPORTED, [&] { return numa::node_of(unseen.data()); });
    check_copy(tutti::CopyEngine(scheduler), 9 * MiB, 0, 0);
}

TEST(a_worker_copies_near_the_destination_and_then_gets_its_cpus_back) {
    fake::Machine machine({"two_sockets"});
    const tutti::Scheduler scheduler(1);
    const tutti::CopyEngine engine(scheduler);
    const numa::Memory on_0(0, 4 * MiB), on_2(2, 4 * MiB);
    engine.copy(on_2.data(), on_0.data(), 4 * MiB).wait();
    engine.copy(on_0.data(), on_2.data(), 4 * MiB).wait();
    // This one is done by the calling thread, which is the host's and stays where it is.
    engine.copy(on_0.data(), on_2.data(), 3 * MiB).wait();
    CHECK(machine.affinity_changes() == std::vector<unsigned>{0xff, 0b101100, 0xff, 0b010011, 0xff});
}
