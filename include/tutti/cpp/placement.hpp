// Where tasks may run, and what they reserve there.
#pragma once

#include <tutti/cpp/device.hpp>

#include <vector>

namespace tutti {

class Placement;

/// One device of a task, and what the task reserves there.
class Requirement {
public:
    Requirement(DeviceRef device, uint64_t memory_bytes = 0, uint64_t vcus = 0)
        : Requirement(TUTTI_ARCHITECTURE_CPU, device.raw(), memory_bytes, vcus) {
        if (!device) {
            detail::refuse(TUTTI_INVALID_ARGUMENT,
                           "the device of a requirement is empty; see Requirement::any");
        }
    }

    /// Any of the scheduler's devices of an architecture or, if it has none, of the real ones.
    static Requirement any(tutti_architecture architecture, uint64_t memory_bytes = 0, uint64_t vcus = 0) {
        return {architecture, nullptr, memory_bytes, vcus};
    }

    [[nodiscard]] const tutti_requirement &raw() const noexcept { return raw_; }

private:
    Requirement(tutti_architecture architecture, tutti_device *device, uint64_t memory_bytes, uint64_t vcus)
        : raw_(detail::sized<tutti_requirement>()) {
        raw_.architecture = architecture;
        raw_.device = device;
        raw_.memory_bytes = memory_bytes;
        raw_.vcus = vcus;
    }

    tutti_requirement raw_;
};

/// A copyable reference to a placement. A task keeps its placement as it was when given.
class PlacementRef : public Handle<tutti_placement *> {
public:
    using Handle::Handle;

    /// The placement would be destroyed as soon as this reference to it was made.
    PlacementRef(Placement &&) = delete;
    template <class Given, class = detail::IfTemporaryOwner<Given>,
              class = std::enable_if_t<std::is_base_of_v<PlacementRef, Given>>>
    [[deprecated("the placement is destroyed at once; keep its owner in a variable")]] PlacementRef &
    operator=(Given &&owner) noexcept {
        raw_ = owner.raw();
        return *this;
    }

    /// Adds one more way to place a task, with a different device for each slot.
    void add_alternative(const std::vector<Requirement> &slots) const {
        static_assert(std::is_standard_layout_v<Requirement> &&
                      sizeof(Requirement) == sizeof(tutti_requirement));
        const auto *first = reinterpret_cast<const tutti_requirement *>(slots.data());
        check(tutti_placement_add_alternative(raw(), first, slots.size()));
    }

    void set_synchronization(tutti_synchronization synchronization) const {
        check(tutti_placement_set_synchronization(raw(), synchronization));
    }
};

/// A list of alternatives, for any number of tasks. With none, a task runs on the CPU and reserves nothing.
class Placement : public Owner<PlacementRef, tutti_placement_destroy> {
public:
    using Owner::Owner;

    Placement() : Owner(adopt, detail::output<tutti_placement *>(tutti_placement_create)) {}

    static Placement on(DeviceRef device, uint64_t memory_bytes = 0, uint64_t vcus = 0) {
        return across({Requirement(device, memory_bytes, vcus)});
    }

    static Placement any(tutti_architecture architecture, uint64_t memory_bytes = 0, uint64_t vcus = 0) {
        return across({Requirement::any(architecture, memory_bytes, vcus)});
    }

    /// On several devices at once.
    static Placement across(const std::vector<Requirement> &slots) {
        Placement placement;
        placement.add_alternative(slots);
        return placement;
    }
};

} // namespace tutti
