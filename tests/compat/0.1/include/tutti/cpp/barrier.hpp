// Barriers.
#pragma once

#include <tutti/cpp/task.hpp>

namespace tutti {

/// Waits for a set of tasks, a count that the host notifies, or both. It can be filled again and again.
class Barrier : public Owner<Waitable<tutti_barrier *, tutti_barrier_wait>, tutti_barrier_destroy> {
public:
    using Owner::Owner;

    Barrier() : Owner(adopt, detail::output<tutti_barrier *>(tutti_barrier_create)) {}

    void add_tasks(TaskList tasks) const {
        check(tutti_barrier_add_tasks(raw(), tasks.data(), tasks.size()));
    }
    void add_count(uint64_t count) const { check(tutti_barrier_add_count(raw(), count)); }
    void notify() const { check(tutti_barrier_notify(raw())); }

    /// The tasks that have not ended, plus the count.
    [[nodiscard]] uint64_t num_incomplete() const {
        return detail::output<uint64_t>(tutti_barrier_get_num_incomplete, raw());
    }
};

} // namespace tutti
