// What the tests of graphs share. They go through the C++ layer, and so test that too.
#pragma once

#include "conformance/rig.hpp"
#include "support/throws.hpp"

#include <tutti/cpp/context.hpp>
#include <tutti/cpp/graph.hpp>

/// A case for devices that have memory of their own.
#define DEVICE_TEST(name) \
    CONFORMANCE_ON(name, ::conformance::on_simulated | ::conformance::over_double | ::conformance::on_gpu)

namespace graph {

using conformance::the_double;
using tutti::Context, tutti::Graph, tutti::Task, tutti::in, tutti::inout, tutti::out;
using Words = std::vector<uint32_t>;
using Word = tutti::View<uint32_t>;
using ConstWord = tutti::View<const uint32_t>;

void until(const std::function<bool()> &holds);

/// A letter for how each task is replayed: c if called, C if captured, s if spawned and n if nested.
std::string kinds(tutti::GraphRef graph);

/// An array of words, all with one value.
struct Cells : tutti::TypedArray<uint32_t> {
    explicit Cells(const char *name, uint32_t value = 0, size_t count = 1);
    uint32_t first() const { return read()(0); }
};

struct Kernels {
    Kernels();
    /// `(to, factor, from, addend)`: `*to = *to * factor + *from + addend`.
    tutti::Kernel mix;
    /// `(counter, done, limit)`: `*done = ++*counter >= limit`, where `done` is one byte.
    tutti::Kernel count_up;
};

struct Lab : Kernels {
    explicit Lab(conformance::Device made = conformance::Device());

    /// Spawns a capturable `to = 3 * to + from + addend`. It reads `addend` when its body is called.
    Task spawn_mix(tutti::TypedArrayRef<uint32_t> to, tutti::TypedArrayRef<uint32_t> from,
                   const uint32_t &addend);

    conformance::Device owned_device;
    tutti::DeviceRef device{owned_device};
    tutti::Placement there = tutti::Placement::on(device);
    /// How often those bodies have been called.
    std::atomic<int> calls{0};
    tutti::Scheduler scheduler{3};
};

} // namespace graph
