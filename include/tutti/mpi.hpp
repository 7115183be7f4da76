// The MPI component for C++17: a layer over tutti/mpi.h, whose comments give the rules. Link Tutti::mpi.
#pragma once

#include <tutti/cpp/hide_macros.inc>

#include <tutti/cpp/array.hpp>
#include <tutti/cpp/context.hpp>
#include <tutti/mpi.h>

namespace tutti {

/// A communicator, and the scheduler whose tasks use it. Those go on when this is destroyed.
class Mpi : public Owner<Handle<tutti_mpi *>, tutti_mpi_destroy> {
public:
    using Owner::Owner;

    explicit Mpi(const SchedulerRef &scheduler, MPI_Comm comm = MPI_COMM_WORLD)
        : Owner(adopt, detail::output<Raw>(tutti_mpi_create, scheduler.raw(), comm)) {}

    /// Takes over a request that has been started. The task ends when it completes.
    Task watch(MPI_Request request, CString name = {}, MPI_Status *status = nullptr) const {
        return Task(detail::output<tutti_task>(tutti_mpi_watch, raw(), request, status, name.get()));
    }

    /// The same in a body, whose own task ends only when the request has completed.
    void attach(Context context, MPI_Request request, MPI_Status *status = nullptr) const {
        check(tutti_mpi_attach(raw(), context.raw(), request, status));
    }

    /// As `watch`, for a collective, which is never cancelled.
    Task watch_collective(MPI_Request request, CString name = {}) const {
        return Task(detail::output<tutti_task>(tutti_mpi_watch_collective, raw(), request, name.get()));
    }

    /// As `attach`, for a collective.
    void attach_collective(Context context, MPI_Request request) const {
        check(tutti_mpi_attach_collective(raw(), context.raw(), request));
    }

    /// A task that sends `count` elements.
    Task send(const void *buffer, int count, MPI_Datatype type, int destination, int tag,
              TaskList dependencies = {}, const TaskOptions &options = {}) const {
        return spawn(dependencies, options, tutti_mpi_send, buffer, count, type, destination, tag);
    }

    /// A task that receives up to `count` elements.
    Task receive(void *buffer, int count, MPI_Datatype type, int source, int tag, TaskList dependencies = {},
                 const TaskOptions &options = {}, MPI_Status *status = nullptr) const {
        return spawn(dependencies, options, tutti_mpi_receive, buffer, count, type, source, tag, status);
    }

    /// Sends a managed array or slice, as a task that reads it.
    Task send(ArrayRef array, int destination, int tag, TaskList dependencies = {},
              const TaskOptions &options = {}) const {
        return spawn(dependencies, options, tutti_mpi_send_array, array.raw(), destination, tag);
    }

    /// Receives all of one, as a task that writes it.
    Task receive(ArrayRef array, int source, int tag, TaskList dependencies = {},
                 const TaskOptions &options = {}, MPI_Status *status = nullptr) const {
        return spawn(dependencies, options, tutti_mpi_receive_array, array.raw(), source, tag, status);
    }

private:
    template <class Call, class... Inputs>
    Task spawn(TaskList dependencies, const TaskOptions &options, Call call, Inputs... inputs) const {
        const tutti_task_options all = options.raw();
        return Task(detail::output<tutti_task>(call, raw(), inputs..., dependencies.data(),
                                               dependencies.size(), &all));
    }
};

} // namespace tutti

#include <tutti/cpp/restore_macros.inc>
