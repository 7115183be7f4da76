// Task spaces.
#pragma once

#include <tutti/cpp/task.hpp>

namespace tutti {

/// Tasks by integer key. Its waits are for every task that has been named, spawned or not.
class Space : public Owner<Waitable<tutti_space *, tutti_space_wait>, tutti_space_destroy> {
public:
    using Owner::Owner;

    Space() : Space(CString()) {}

    /// Its tasks are called "name[key]".
    explicit Space(CString name)
        : Owner(adopt, detail::output<tutti_space *>(tutti_space_create, name.get())) {}

    /// The task at `key`, which the first use creates. `SchedulerRef::spawn_task` spawns it.
    Task operator[](int64_t key) const {
        return Task(detail::output<tutti_task>(tutti_space_get_task, raw(), key));
    }
};

} // namespace tutti
