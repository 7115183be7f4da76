// NUMA nodes, and putting memory and threads on them.
#pragma once

#include <tutti/cpp/handle.hpp>

#include <vector>

namespace tutti::numa {

/// What took effect: the fields of `tutti_numa_location`.
struct Location {
    int32_t node = -1;
    int32_t cpu = -1;
    uint32_t num_cpus = 0;
    /// Empty if the request was met, else why not.
    std::string shortfall{};
};

} // namespace tutti::numa

namespace tutti::detail {

template <class Call, class... Inputs> numa::Location place(Call call, Inputs... inputs) {
    const auto found = described<tutti_numa_location>(call, inputs...);
    return {found.node, found.cpu, found.num_cpus, found.shortfall != nullptr ? found.shortfall : ""};
}

/// For lists of the topology, which does not change.
template <class Call, class... Inputs> std::vector<int32_t> topology_list(Call call, Inputs... inputs) {
    std::vector<int32_t> numbers(output<size_t>(call, inputs..., nullptr, size_t{0}));
    check(call(inputs..., numbers.data(), numbers.size(), nullptr));
    return numbers;
}

} // namespace tutti::detail

namespace tutti::numa {

/// The numbers of the machine's nodes, which may have gaps.
[[nodiscard]] inline std::vector<int32_t> nodes() { return detail::topology_list(tutti_numa_get_nodes); }

/// A node's CPUs, whether this process may use them or not.
[[nodiscard]] inline std::vector<int32_t> cpus(int32_t node) {
    return detail::topology_list(tutti_numa_get_cpus, node);
}

/// The bytes that a node has, used or not.
[[nodiscard]] inline uint64_t memory_size(int32_t node) {
    return detail::output<uint64_t>(tutti_numa_get_memory_size, node);
}

/// The node that holds the page at `address`.
[[nodiscard]] inline int32_t node_of(const void *address) {
    return detail::output<int32_t>(tutti_numa_get_node_of, address);
}

// These three act on the calling thread.
inline Location pin_to_cpu(int32_t cpu) { return detail::place(tutti_numa_pin_to_cpu, cpu); }
inline Location pin_to_node(int32_t node) { return detail::place(tutti_numa_pin_to_node, node); }
inline Location unpin() { return detail::place(tutti_numa_unpin); }

/// Zeroed pages on a node, or as near as the kernel allows. It must outlive the copies that use it.
class Memory : public Owner<Handle<void *>, tutti_numa_free> {
public:
    Memory(int32_t node, size_t size) : Owner(adopt, nullptr), size_(size) {
        location_ = detail::place(tutti_numa_allocate, node, size, &raw_);
    }

    template <class T = unsigned char> [[nodiscard]] T *data() const noexcept {
        return static_cast<T *>(raw());
    }
    /// In bytes.
    [[nodiscard]] size_t size() const noexcept { return raw() != nullptr ? size_ : 0; }
    [[nodiscard]] const Location &location() const noexcept { return location_; }

private:
    size_t size_;
    Location location_;
};

} // namespace tutti::numa
