// Tutti's MPI component: requests, sends and receives as tasks. Link Tutti::mpi, or compile
// share/tutti/tutti_mpi.c with your MPI's compiler. The rules at the top of tutti.h hold here too.
//
// - A buffer and an MPI_Status are the host's, and must last until their task has ended.
// - No thread blocks in MPI. Requests are polled as in `tutti_spawn_poll`, and only while some are pending.
// - A task whose request has begun counts as running: it cannot be cancelled, and it ends only when MPI has
//   let go of its buffer. An MPI error fails it, with MPI's text in the message.
// - Destroying the scheduler cancels receives, and waits for sends and collectives. Do that, or wait for the
//   tasks, before MPI_Finalize.

#ifndef TUTTI_MPI_H
#define TUTTI_MPI_H

#include <mpi.h>
#include <tutti/tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

// A communicator, and the scheduler whose tasks use it.
typedef struct tutti_mpi tutti_mpi;

// Joins a scheduler to a communicator. The call is local. Both must last until the last call with the result,
// and the communicator until its tasks have ended. `TUTTI_UNSUPPORTED` unless MPI gives MPI_THREAD_MULTIPLE,
// and `TUTTI_INVALID_STATE` before MPI_Init_thread or after MPI_Finalize.
//
// If `comm`, MPI_COMM_WORLD or MPI_COMM_SELF has the handler MPI_ERRORS_ARE_FATAL, it gets one that is as
// fatal to the host's own calls, but lets Tutti's return.
tutti_status tutti_mpi_create(tutti_scheduler *scheduler, MPI_Comm comm, tutti_mpi **out);

// Destroys the object. Its tasks go on.
tutti_status tutti_mpi_destroy(tutti_mpi *mpi);

// Takes over a request of any kind that has been started, and makes a task that ends when it completes. That
// frees it, unless it is persistent. `status` is written before the task ends. `name` and `out` may be NULL,
// and `status` may be NULL or MPI_STATUS_IGNORE.
//
// MPI does not tell a request's kind. One that has held up the scheduler's destruction for 5 seconds is taken
// for a receive, and gets MPI_Cancel. That is erroneous for a collective, so those have the calls below.
tutti_status tutti_mpi_watch(const tutti_mpi *mpi, MPI_Request request, MPI_Status *status, const char *name,
                             tutti_task *out);

// The same for a request that a body has started: its own task does not end, or continue, until the request
// completes. The call returns at once, and a body may make many.
tutti_status tutti_mpi_attach(const tutti_mpi *mpi, tutti_context *context, MPI_Request request,
                              MPI_Status *status);

// As `tutti_mpi_watch`, for a collective or any other request that must not be cancelled. It never is.
tutti_status tutti_mpi_watch_collective(const tutti_mpi *mpi, MPI_Request request, const char *name,
                                        tutti_task *out);

// As `tutti_mpi_attach`, for such a request.
tutti_status tutti_mpi_attach_collective(const tutti_mpi *mpi, tutti_context *context, MPI_Request request);

// Spawns a task that starts MPI_Isend once `dependencies` have succeeded, and ends when that completes. Of
// `options` it takes the name, priority, placement and accesses. `options` and `out` may be NULL. `type` may
// be freed when the call returns.
//
// Tasks start in any order. So two messages between the same ranks need different tags, or else an edge
// between their sends and one between their receives.
tutti_status tutti_mpi_send(const tutti_mpi *mpi, const void *buffer, int count, MPI_Datatype type,
                            int destination, int tag, const tutti_task *dependencies, size_t num_dependencies,
                            const tutti_task_options *options, tutti_task *out);

// The same for MPI_Irecv. `status` is as in `tutti_mpi_watch`.
tutti_status tutti_mpi_receive(const tutti_mpi *mpi, void *buffer, int count, MPI_Datatype type, int source,
                               int tag, MPI_Status *status, const tutti_task *dependencies,
                               size_t num_dependencies, const tutti_task_options *options, tutti_task *out);

// Sends a managed array, slice or tile with no gaps, of any size, as MPI_BYTE from host memory. The task
// reads it, as with `TUTTI_ACCESS_IN`: it follows earlier writers on any device, and later writers follow it.
// Of `options` it takes the name and priority.
tutti_status tutti_mpi_send_array(const tutti_mpi *mpi, tutti_array *array, int destination, int tag,
                                  const tutti_task *dependencies, size_t num_dependencies,
                                  const tutti_task_options *options, tutti_task *out);

// Receives all of one, as with `TUTTI_ACCESS_OUT`. A message of any other size fails the task.
tutti_status tutti_mpi_receive_array(const tutti_mpi *mpi, tutti_array *array, int source, int tag,
                                     MPI_Status *status, const tutti_task *dependencies,
                                     size_t num_dependencies, const tutti_task_options *options,
                                     tutti_task *out);

#ifdef __cplusplus
}
#endif

#endif
