// The part of Tutti that is compiled against the user's MPI, as C99 or C++. It only starts and tests
// requests: libtutti decides when.
#include <tutti/mpi.h>

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Like the library's objects, this one starts with a word that tells its type.
static const uint64_t mpi_mark = 0x69706d6974747574;

struct tutti_mpi {
    uint64_t mark;
    tutti_scheduler *scheduler;
    MPI_Comm comm;
};

// Errors

__attribute__((format(printf, 2, 3))) static tutti_status report(tutti_status status, const char *format,
                                                                 ...) {
    char message[MPI_MAX_ERROR_STRING + 256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return tutti_set_last_error(status, message);
}

#define REQUIRE(condition, status, ...)         \
    do {                                        \
        if (!(condition)) {                     \
            return report(status, __VA_ARGS__); \
        }                                       \
    } while (0)
#define REQUIRE_POINTER(name) REQUIRE((name) != NULL, TUTTI_INVALID_ARGUMENT, "`" #name "` is NULL")
#define REQUIRE_MPI(mpi)                                                                              \
    REQUIRE_POINTER(mpi);                                                                             \
    REQUIRE((uintptr_t)(mpi) % sizeof mpi_mark == 0 && (mpi)->mark == mpi_mark, TUTTI_INVALID_HANDLE, \
            "%p is not a tutti_mpi", (const void *)(mpi))

static tutti_status report_mpi(tutti_status status, const char *call, int error) {
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(error, text, &length);
    return report(status, "%s failed: %s", call, text);
}

// Above 0 while this thread is in an MPI call whose error Tutti reports.
static __thread int catching;
// What the handler was given. In MPICH 5, a call whose handler has returned gives MPI_SUCCESS.
static __thread int caught;

static void begin_catching(void) {
    ++catching;
    caught = MPI_SUCCESS;
}

// The error of the calls since then, of which the last has `returned` this.
static int end_catching(int returned) {
    --catching;
    return returned != MPI_SUCCESS ? returned : caught;
}

// Stands in for MPI_ERRORS_ARE_FATAL. MPI_ERRORS_RETURN would hide the errors of the host's unchecked calls.
static void handle_error(MPI_Comm *comm, int *error, ...) {
    (void)comm;
    if (catching == 0) {
        char text[MPI_MAX_ERROR_STRING] = "";
        int length = 0;
        int error_class = MPI_ERR_UNKNOWN;
        MPI_Error_string(*error, text, &length);
        MPI_Error_class(*error, &error_class);
        fprintf(stderr, "Fatal MPI error: %s\n", text);
        fflush(NULL);
        // MPICH lets a handler call neither MPI_Abort nor another handler. The launcher ends the other ranks.
        _Exit(error_class < 256 ? error_class : MPI_ERR_OTHER);
    }
    caught = *error;
}

static int catch_errors_of(MPI_Comm comm) {
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    int error = MPI_Comm_get_errhandler(comm, &handler);
    if (error != MPI_SUCCESS) {
        return error;
    }
#ifdef MPI_ERRORS_ABORT
    const int is_fatal = handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT;
#else
    const int is_fatal = handler == MPI_ERRORS_ARE_FATAL;
#endif
    MPI_Errhandler_free(&handler);
    if (!is_fatal) {
        return MPI_SUCCESS;
    }
    error = MPI_Comm_create_errhandler(handle_error, &handler);
    if (error == MPI_SUCCESS) {
        error = MPI_Comm_set_errhandler(comm, handler);
        MPI_Errhandler_free(&handler);
    }
    return error;
}

static int is_finalized(void) {
    int finalized = 0;
    MPI_Finalized(&finalized);
    return finalized;
}

// Requests

static const uint64_t any_size = UINT64_MAX;
static const char too_late[] = "MPI has been finalized; wait for the scheduler before MPI_Finalize";

// MPI_Cancel is for receives, and erroneous on a collective, but MPI does not tell which of them a request
// is.
typedef enum Kind { KIND_RECEIVE, KIND_SEND, KIND_COLLECTIVE, KIND_UNKNOWN } Kind;

// A collective ends once the other ranks have come, and a receive may never end. So a request of unknown kind
// is taken for a receive if it is still pending this long after its scheduler has given up.
static const double seconds_before_cancelling_unknown = 5;

typedef struct Pending {
    MPI_Request request;
    Kind kind;
    MPI_Status *status;
    // The bytes that must arrive, or `any_size`.
    uint64_t size;
    int has_given_up;
    // By MPI_Wtime.
    double given_up_at;
    int has_cancelled;
    // The last MPI call, and what it returned.
    const char *call;
    int error;
} Pending;

static Pending *new_pending(MPI_Request request, Kind kind, MPI_Status *status) {
    const Pending initial = {
        request, kind, status == MPI_STATUS_IGNORE ? NULL : status, any_size, 0, 0, 0, "", MPI_SUCCESS};
    Pending *pending = (Pending *)malloc(sizeof initial);
    if (pending != NULL) {
        *pending = initial;
    }
    return pending;
}

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION <= 5
#define HAS_QUIET_TEST
// Open MPI's own table, which starts with the function that its MPI_Test calls before it calls a handler.
struct ompi_request_fns_t {
    int (*test)(MPI_Request *request, int *done, MPI_Status *status);
};
extern __attribute__((weak)) struct ompi_request_fns_t ompi_request_functions;
#endif

// As MPI_Test, for a request of the host's. That would give an error to the handler of the request's
// communicator, which is fatal by default and which nothing leads to. MPICH's MPI_Testall uses a handler that
// Tutti has replaced. Open MPI has no public call that tells of the error without the handler.
static int test_foreign(MPI_Request *request, int *done, MPI_Status *status) {
#ifdef HAS_QUIET_TEST
    if (&ompi_request_functions != NULL) {
        return ompi_request_functions.test(request, done, status);
    }
#endif
    const int error = MPI_Testall(1, request, done, status);
    return *done && status->MPI_ERROR != MPI_SUCCESS ? status->MPI_ERROR : error;
}

static void cancel_if_due(Pending *pending) {
    if (!pending->has_given_up) {
        pending->has_given_up = 1;
        pending->given_up_at = MPI_Wtime();
    }
    const int is_overdue = MPI_Wtime() - pending->given_up_at >= seconds_before_cancelling_unknown;
    const int is_due = pending->kind == KIND_RECEIVE || (pending->kind == KIND_UNKNOWN && is_overdue);
    if (is_due && !pending->has_cancelled) {
        pending->has_cancelled = 1;
        // If MPI cannot cancel it, it is polled to its end.
        begin_catching();
        end_catching(MPI_Cancel(&pending->request));
    }
}

static tutti_status test(Pending *pending, int32_t give_up) {
    REQUIRE(!is_finalized(), TUTTI_TASK_FAILED, "%s", too_late);
    MPI_Status status;
    // MPI leaves the status of a send alone.
    memset(&status, 0, sizeof status);
    int done = 0;
    if (pending->error == MPI_SUCCESS) {
        pending->call = "the MPI request";
        const int is_own = pending->kind == KIND_RECEIVE || pending->kind == KIND_SEND;
        begin_catching();
        pending->error = end_catching(is_own ? MPI_Test(&pending->request, &done, &status)
                                             : test_foreign(&pending->request, &done, &status));
    }
    if (pending->error != MPI_SUCCESS) {
        return report_mpi(TUTTI_TASK_FAILED, pending->call, pending->error);
    }
    if (!done) {
        if (give_up) {
            cancel_if_due(pending);
        }
        return TUTTI_TIMEOUT;
    }
    if (pending->status != NULL) {
        *pending->status = status;
    }
    int cancelled = 0;
    if (pending->kind != KIND_COLLECTIVE) {
        MPI_Test_cancelled(&status, &cancelled);
    }
    REQUIRE(!cancelled, TUTTI_CANCELLED, "%s",
            pending->has_cancelled ? "its scheduler was destroyed before its message came"
                                   : "MPI_Cancel was called on its request");
    if (pending->size != any_size) {
        MPI_Count size = 0;
        MPI_Get_elements_x(&status, MPI_BYTE, &size);
        REQUIRE((uint64_t)size == pending->size, TUTTI_TASK_FAILED,
                "the message has %" PRIu64 " bytes, but the array has %" PRIu64, (uint64_t)size,
                pending->size);
    }
    return TUTTI_OK;
}

static tutti_status poll_request(void *pending, int32_t give_up) {
    const tutti_status answer = test((Pending *)pending, give_up);
    if (answer != TUTTI_TIMEOUT) {
        free(pending);
    }
    return answer;
}

static tutti_status free_if_refused(Pending *pending, tutti_status status) {
    if (status != TUTTI_OK) {
        free(pending);
    }
    return status;
}

static tutti_status watch(const tutti_mpi *mpi, MPI_Request request, Kind kind, MPI_Status *status,
                          const char *name, tutti_task *out) {
    REQUIRE_MPI(mpi);
    Pending *pending = new_pending(request, kind, status);
    REQUIRE(pending != NULL, TUTTI_OUT_OF_RESOURCES, "out of memory for a request");
    return free_if_refused(pending, tutti_spawn_poll(mpi->scheduler, poll_request, pending, name, out));
}

static tutti_status attach(const tutti_mpi *mpi, tutti_context *context, MPI_Request request, Kind kind,
                           MPI_Status *status) {
    REQUIRE_MPI(mpi);
    Pending *pending = new_pending(request, kind, status);
    REQUIRE(pending != NULL, TUTTI_OUT_OF_RESOURCES, "out of memory for a request");
    return free_if_refused(pending, tutti_context_poll(context, poll_request, pending));
}

// Sends and receives

// The argument of a task, which holds a copy.
typedef struct Message {
    // For an array, which is the task's access 0, its size in place of these.
    void *buffer;
    MPI_Datatype type;
    int64_t count;
    MPI_Status *status;
    MPI_Comm comm;
    int peer;
    int tag;
    uint8_t sends;
    uint8_t is_array;
} Message;

// The caller may free its type when the call returns, as after MPI_Isend. So a message has its own copy of a
// derived type, and says whether it has. If that cannot be made it has no type, and its task fails.
static int retain_type(Message *message) {
    if (message->is_array || message->type == MPI_DATATYPE_NULL || is_finalized()) {
        return 0;
    }
    int unused[3];
    int combiner = MPI_COMBINER_DUP;
    // It refuses some derived types, such as those with large counts.
    begin_catching();
    end_catching(MPI_Type_get_envelope(message->type, &unused[0], &unused[1], &unused[2], &combiner));
    if (combiner == MPI_COMBINER_NAMED) {
        return 0;
    }
    MPI_Datatype copy = MPI_DATATYPE_NULL;
    begin_catching();
    const int is_copied = end_catching(MPI_Type_dup(message->type, &copy)) == MPI_SUCCESS;
    message->type = is_copied ? copy : MPI_DATATYPE_NULL;
    return is_copied;
}

static void release_type(void *message) {
    if (!is_finalized()) {
        MPI_Type_free(&((Message *)message)->type);
    }
}

// A type of `size` bytes, for when that is more than a count can say.
static int create_large_type(int64_t size, MPI_Datatype *out) {
    const int64_t chunk = 1U << 30U;
    int lengths[2] = {(int)(size / chunk), (int)(size % chunk)};
    MPI_Aint offsets[2] = {0, (MPI_Aint)(size - size % chunk)};
    MPI_Datatype types[2] = {MPI_DATATYPE_NULL, MPI_BYTE};
    int error = MPI_Type_contiguous((int)chunk, MPI_BYTE, &types[0]);
    if (error == MPI_SUCCESS) {
        error = MPI_Type_create_struct(2, lengths, offsets, types, out);
        MPI_Type_free(&types[0]);
    }
    return error == MPI_SUCCESS ? MPI_Type_commit(out) : error;
}

static int start(Message message, MPI_Request *request) {
    const int is_large = message.count > INT_MAX;
    int error = is_large ? create_large_type(message.count, &message.type) : MPI_SUCCESS;
    if (error != MPI_SUCCESS) {
        return error;
    }
    const int count = is_large ? 1 : (int)message.count;
    error = message.sends ? MPI_Isend(message.buffer, count, message.type, message.peer, message.tag,
                                      message.comm, request)
                          : MPI_Irecv(message.buffer, count, message.type, message.peer, message.tag,
                                      message.comm, request);
    if (is_large) {
        MPI_Type_free(&message.type);
    }
    return error;
}

static tutti_status post(Message message, tutti_context *context) {
    REQUIRE(!is_finalized(), TUTTI_INVALID_STATE, "%s", too_late);
    tutti_status status = message.is_array ? tutti_context_get_array(context, 0, &message.buffer) : TUTTI_OK;
    if (status != TUTTI_OK) {
        return status;
    }
    Pending *pending =
        new_pending(MPI_REQUEST_NULL, message.sends ? KIND_SEND : KIND_RECEIVE, message.status);
    REQUIRE(pending != NULL, TUTTI_OUT_OF_RESOURCES, "out of memory for a request");
    // The first poll comes after the body, so the request is started only once it is sure to be polled.
    status = free_if_refused(pending, tutti_context_poll(context, poll_request, pending));
    if (status == TUTTI_OK) {
        const int fills_array = message.is_array && !message.sends && message.peer != MPI_PROC_NULL;
        pending->size = fills_array ? (uint64_t)message.count : any_size;
        pending->call = message.sends ? "MPI_Isend" : "MPI_Irecv";
        begin_catching();
        pending->error = end_catching(start(message, &pending->request));
    }
    return status;
}

static int32_t post_body(void *message, tutti_context *context) {
    const tutti_status status = post(*(const Message *)message, context);
    if (status != TUTTI_OK) {
        tutti_context_set_failure_reason(context, tutti_last_error());
    }
    return status;
}

// As libtutti reads them: the struct may be shorter than this one, or longer with a tail of zeros.
static tutti_status read_options(const tutti_task_options *given, tutti_task_options *options) {
    const uint32_t largest = 4096;
    const uint32_t size = given != NULL ? given->struct_size : 0;
    const unsigned char *bytes = (const unsigned char *)given;
    memset(options, 0, sizeof *options);
    if (given == NULL) {
        return TUTTI_OK;
    }
    const size_t unit = size < sizeof *options && size != sizeof size ? sizeof(void *) : sizeof size;
    REQUIRE(size > 0 && size <= largest && size % unit == 0, TUTTI_INVALID_ARGUMENT,
            "tutti_task_options.struct_size is %" PRIu32 "; set it to sizeof(tutti_task_options)", size);
    for (size_t at = sizeof *options; at < size; ++at) {
        REQUIRE(bytes[at] == 0, TUTTI_INVALID_ARGUMENT,
                "tutti_task_options has fields set that the MPI component does not know; use a newer one");
    }
    memcpy(options, bytes, size < sizeof *options ? size : sizeof *options);
    return TUTTI_OK;
}

// `size` reaches from the array's first element to the end of its last.
static int has_gaps(const tutti_array *array, uint64_t size) {
    tutti_shape shape;
    memset(&shape, 0, sizeof shape);
    shape.struct_size = sizeof shape;
    if (size == 0 || tutti_array_get_shape(array, &shape) != TUTTI_OK) {
        return 0;
    }
    uint64_t bytes = shape.element_size;
    for (uint32_t dimension = 0; dimension < shape.rank; ++dimension) {
        bytes *= shape.extents[dimension];
    }
    return bytes != size;
}

static tutti_status spawn(const tutti_mpi *mpi, Message message, tutti_array *array,
                          const tutti_task *dependencies, size_t num_dependencies,
                          const tutti_task_options *given, tutti_task *out) {
    REQUIRE_MPI(mpi);
    REQUIRE(message.count >= 0, TUTTI_INVALID_ARGUMENT, "`count` is %" PRId64, message.count);
    tutti_task_options options;
    const tutti_status validity = read_options(given, &options);
    if (validity != TUTTI_OK) {
        return validity;
    }
    REQUIRE(
        !options.drop && !options.host_task && !options.flags && !options.arg_size, TUTTI_INVALID_ARGUMENT,
        "a send or receive takes no drop, host_task, flags or arg_size; use tutti_mpi_attach in a task of "
        "your own");

    // A receive from nobody leaves the array as it is.
    const tutti_access_mode written = message.peer == MPI_PROC_NULL ? TUTTI_ACCESS_INOUT : TUTTI_ACCESS_OUT;
    const tutti_access access = {array, message.sends ? TUTTI_ACCESS_IN : written, 0};
    if (message.is_array) {
        REQUIRE(
            !options.placement && !options.num_accesses, TUTTI_INVALID_ARGUMENT,
            "a send or receive of an array takes no placement or accesses; use tutti_mpi_attach in a task "
            "of your own");
        uint64_t size = 0;
        const tutti_status status = tutti_array_get_range(array, NULL, &size);
        if (status != TUTTI_OK) {
            return status;
        }
        REQUIRE(!has_gaps(array, size), TUTTI_INVALID_ARGUMENT,
                "a tile with gaps between its rows is no message; copy it to an array of its own");
        message.count = (int64_t)size;
        options.accesses = &access;
        options.num_accesses = 1;
    }

    char name[64];
    if (options.name == NULL) {
        snprintf(name, sizeof name, "%s rank %d, tag %d", message.sends ? "send to" : "receive from",
                 message.peer, message.tag);
        options.name = name;
    }
    message.comm = mpi->comm;
    options.struct_size = sizeof options;
    options.arg_size = sizeof message;
    options.drop = retain_type(&message) ? release_type : NULL;
    const tutti_status status =
        tutti_spawn(mpi->scheduler, post_body, &message, dependencies, num_dependencies, &options, out);
    if (status != TUTTI_OK && options.drop != NULL) {
        release_type(&message);
    }
    return status;
}

// The API

tutti_status tutti_mpi_create(tutti_scheduler *scheduler, MPI_Comm comm, tutti_mpi **out) {
    REQUIRE_POINTER(out);
    uint32_t num_workers = 0;
    const tutti_status validity = tutti_scheduler_get_num_workers(scheduler, &num_workers);
    if (validity != TUTTI_OK) {
        return validity;
    }
    int initialized = 0;
    MPI_Initialized(&initialized);
    REQUIRE(initialized, TUTTI_INVALID_STATE,
            "MPI has not been initialized; call MPI_Init_thread with MPI_THREAD_MULTIPLE first");
    REQUIRE(!is_finalized(), TUTTI_INVALID_STATE, "MPI has been finalized");
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    REQUIRE(
        level == MPI_THREAD_MULTIPLE, TUTTI_UNSUPPORTED,
        "MPI gives MPI_THREAD_%s, but any worker may call it; ask MPI_Init_thread for MPI_THREAD_MULTIPLE",
        level == MPI_THREAD_SERIALIZED ? "SERIALIZED"
        : level == MPI_THREAD_FUNNELED ? "FUNNELED"
                                       : "SINGLE");
    REQUIRE(comm != MPI_COMM_NULL, TUTTI_INVALID_ARGUMENT, "`comm` is MPI_COMM_NULL");

    // Which of these hears of a failed request depends on the MPI and its version.
    const MPI_Comm comms[3] = {comm, MPI_COMM_WORLD, MPI_COMM_SELF};
    for (int i = 0; i < 3; ++i) {
        const int error = catch_errors_of(comms[i]);
        if (error != MPI_SUCCESS) {
            return report_mpi(TUTTI_INVALID_ARGUMENT, "setting the communicator's error handler", error);
        }
    }
    tutti_mpi *mpi = (tutti_mpi *)malloc(sizeof *mpi);
    REQUIRE(mpi != NULL, TUTTI_OUT_OF_RESOURCES, "out of memory for a tutti_mpi");
    mpi->mark = mpi_mark;
    mpi->scheduler = scheduler;
    mpi->comm = comm;
    *out = mpi;
    return TUTTI_OK;
}

tutti_status tutti_mpi_destroy(tutti_mpi *mpi) {
    REQUIRE_MPI(mpi);
    free(mpi);
    return TUTTI_OK;
}

tutti_status tutti_mpi_watch(const tutti_mpi *mpi, MPI_Request request, MPI_Status *status, const char *name,
                             tutti_task *out) {
    return watch(mpi, request, KIND_UNKNOWN, status, name ? name : "MPI request", out);
}

tutti_status tutti_mpi_attach(const tutti_mpi *mpi, tutti_context *context, MPI_Request request,
                              MPI_Status *status) {
    return attach(mpi, context, request, KIND_UNKNOWN, status);
}

tutti_status tutti_mpi_watch_collective(const tutti_mpi *mpi, MPI_Request request, const char *name,
                                        tutti_task *out) {
    return watch(mpi, request, KIND_COLLECTIVE, NULL, name ? name : "MPI collective", out);
}

tutti_status tutti_mpi_attach_collective(const tutti_mpi *mpi, tutti_context *context, MPI_Request request) {
    return attach(mpi, context, request, KIND_COLLECTIVE, NULL);
}

tutti_status tutti_mpi_send(const tutti_mpi *mpi, const void *buffer, int count, MPI_Datatype type,
                            int destination, int tag, const tutti_task *dependencies, size_t num_dependencies,
                            const tutti_task_options *options, tutti_task *out) {
    const Message message = {(void *)buffer, type, count, NULL, MPI_COMM_NULL, destination, tag, 1, 0};
    return spawn(mpi, message, NULL, dependencies, num_dependencies, options, out);
}

tutti_status tutti_mpi_receive(const tutti_mpi *mpi, void *buffer, int count, MPI_Datatype type, int source,
                               int tag, MPI_Status *status, const tutti_task *dependencies,
                               size_t num_dependencies, const tutti_task_options *options, tutti_task *out) {
    const Message message = {buffer, type, count, status, MPI_COMM_NULL, source, tag, 0, 0};
    return spawn(mpi, message, NULL, dependencies, num_dependencies, options, out);
}

tutti_status tutti_mpi_send_array(const tutti_mpi *mpi, tutti_array *array, int destination, int tag,
                                  const tutti_task *dependencies, size_t num_dependencies,
                                  const tutti_task_options *options, tutti_task *out) {
    const Message message = {NULL, MPI_BYTE, 0, NULL, MPI_COMM_NULL, destination, tag, 1, 1};
    return spawn(mpi, message, array, dependencies, num_dependencies, options, out);
}

tutti_status tutti_mpi_receive_array(const tutti_mpi *mpi, tutti_array *array, int source, int tag,
                                     MPI_Status *status, const tutti_task *dependencies,
                                     size_t num_dependencies, const tutti_task_options *options,
                                     tutti_task *out) {
    const Message message = {NULL, MPI_BYTE, 0, status, MPI_COMM_NULL, source, tag, 0, 1};
    return spawn(mpi, message, array, dependencies, num_dependencies, options, out);
}
