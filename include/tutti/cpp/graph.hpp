// Task graphs that are recorded once and replayed many times.
#pragma once

#include <tutti/cpp/scheduler.hpp>

#include <exception>

namespace tutti {

/// A copyable reference to a graph.
class GraphRef : public Handle<tutti_graph *> {
public:
    using Handle::Handle;

    /// Spawns a task that replays the graph so many times.
    Task run(uint64_t rounds = 1, TaskList dependencies = {}, int32_t priority = 0) const {
        return start(nullptr, rounds, dependencies, priority);
    }

    /// The same, but it ends after the first round that leaves `done`, an array of one byte, other than 0.
    Task run_until(ArrayRef done, uint64_t max_rounds = UINT64_MAX, TaskList dependencies = {},
                   int32_t priority = 0) const {
        if (!done) {
            detail::refuse(TUTTI_INVALID_ARGUMENT, "the array that is to end the run is empty");
        }
        return start(done.raw(), max_rounds, dependencies, priority);
    }

    void cancel() const { check(tutti_graph_cancel(raw())); }

    void bind(ArrayRef recorded, ArrayRef array) const {
        check(tutti_graph_bind(raw(), recorded.raw(), array.raw()));
    }
    void swap(ArrayRef one, ArrayRef other) const { check(tutti_graph_swap(raw(), one.raw(), other.raw())); }
    void refresh() const { check(tutti_graph_refresh(raw())); }

    [[nodiscard]] size_t num_tasks() const {
        return detail::output<size_t>(tutti_graph_get_num_tasks, raw());
    }

    [[nodiscard]] tutti_graph_task_info task_info(size_t index) const {
        return detail::described<tutti_graph_task_info>(tutti_graph_get_task_info, raw(), index);
    }

    [[nodiscard]] std::string dot() const {
        std::string text;
        size_t length = 0;
        do {
            text.resize(length);
            check(tutti_graph_get_dot(raw(), text.data(), text.size() + 1, &length));
        } while (length > text.size());
        text.resize(length);
        return text;
    }

private:
    Task start(tutti_array *until, uint64_t rounds, TaskList dependencies, int32_t priority) const {
        auto options = detail::sized<tutti_graph_run_options>();
        options.priority = priority;
        options.until = until;
        return Task(detail::output<tutti_task>(tutti_graph_run, raw(), rounds, dependencies.data(),
                                               dependencies.size(), &options));
    }
};

/// Owns a graph, and with it the bodies of its tasks. `SchedulerRef::record` makes one.
class Graph : public Owner<GraphRef, tutti_graph_destroy> {
public:
    using Owner::Owner;
};

template <class Function> Graph SchedulerRef::record(Function &&function, CString name) const {
    static_assert(std::is_void_v<decltype(function())>,
                  "a recorded function returns nothing, and throws to fail");
    struct Lent {
        Function &function;
        std::exception_ptr thrown;
    } lent{function, nullptr};
    const auto call = [](void *arg) -> tutti_status {
        Lent &own = *static_cast<Lent *>(arg);
        TUTTI_TRY {
            own.function();
            return TUTTI_OK;
        } TUTTI_CATCH {
            own.thrown = detail::caught();
            return TUTTI_CANCELLED;
        }
    };
    auto options = detail::sized<tutti_graph_options>();
    options.name = name.get();
    tutti_graph *graph = nullptr;
    const tutti_status status = tutti_graph_record(raw(), call, &lent, &options, &graph);
    if (lent.thrown) {
        std::rethrow_exception(lent.thrown);
    }
    check(status);
    return {adopt, graph};
}

} // namespace tutti
