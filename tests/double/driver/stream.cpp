// Streams, events and callbacks.
#include "work.hpp"

namespace cuda_double {
namespace {

void create_stream(CUstream *out, unsigned flags, int priority) {
    require(out != nullptr && flags <= CU_STREAM_NON_BLOCKING, "no output, or unknown flags");
    const auto stream = create<Stream>("stream", healthy(current_context()));
    stream->flags = flags;
    stream->priority = std::clamp(priority, -5, 0);
    give(out, *stream);
}

Ref<Operation> last_of(const Stream &stream) { return stream.queue.empty() ? nullptr : stream.queue.back(); }

/// In a faulted context the object goes all the same, and the call reports the fault.
void destroy(const Ref<Object> &object) {
    current_context();
    driver().objects.erase(object->handle);
    healthy(object->context);
}

void record(CUevent event_handle, CUstream stream_handle) {
    const auto event = find<Event>(event_handle);
    const auto stream = find_stream(stream_handle);
    require(event->context == stream->context, "the event and the stream are of different contexts",
            CUDA_ERROR_INVALID_HANDLE);
    healthy(stream->context);
    event->capture = stream->capture;
    event->frontier = stream->frontier;
    event->record = stream->capture ? nullptr : enqueue(stream, nullptr);
}

void elapsed_time(float *milliseconds, CUevent start_handle, CUevent end_handle) {
    current_context();
    const auto start = find<Event>(start_handle);
    const auto end = find<Event>(end_handle);
    healthy(start->context);
    forbid_captured(*start);
    forbid_captured(*end);
    if (!start->record || !end->record || start->context != end->context ||
        ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) != 0) {
        refuse(CUDA_ERROR_INVALID_HANDLE);
    }
    if (!start->record->done || !end->record->done) {
        refuse(CUDA_ERROR_NOT_READY);
    }
    at(milliseconds) =
        std::chrono::duration<float, std::milli>(end->record->ended - start->record->ended).count();
}

} // namespace

Ref<Stream> find_stream(CUstream handle) {
    const auto context = current_context();
    if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
        return find<Stream>(handle);
    }
    // The per-thread streams are the legacy stream here, which orders more than a real driver does.
    if (!context->legacy) {
        context->legacy = create<Stream>(nullptr, context);
    }
    forbid_captures_in(*context, true);
    return context->legacy;
}

Ref<Stream> find_own_stream(CUstream handle) {
    auto stream = find_stream(handle);
    require(stream->context == current_context(), "the stream is not of the current context",
            CUDA_ERROR_INVALID_HANDLE);
    return stream;
}

Stepper start(const Work &work, const Ref<Conditions> &conditions) {
    if (const auto *kernel = std::get_if<KernelWork>(&work)) {
        return start_kernel(*kernel, conditions);
    }
    if (const auto *host = std::get_if<HostWork>(&work)) {
        return on_callback_thread([host = *host] {
            const Unlocked unlocked;
            host.function(host.argument);
        });
    }
    return [work] {
        if (const auto *copy = std::get_if<CopyWork>(&work)) {
            run_copy(*copy);
        } else if (const auto *fill = std::get_if<FillWork>(&work)) {
            run_fill(*fill);
        }
        return Step::done;
    };
}

void submit(const Ref<Stream> &stream, const Work &work) {
    healthy(stream->context);
    if (stream->capture) {
        capture_work(*stream, work);
    } else {
        enqueue(stream, start(work, nullptr))->is_work = !std::holds_alternative<HostWork>(work);
    }
}

} // namespace cuda_double

using namespace cuda_double;

CUresult cuStreamCreate(CUstream *out, unsigned flags) {
    return call(__func__, [&] { create_stream(out, flags, 0); });
}

CUresult cuStreamCreateWithPriority(CUstream *out, unsigned flags, int priority) {
    return call(__func__, [&] { create_stream(out, flags, priority); });
}

CUresult cuStreamDestroy(CUstream handle) {
    return call(__func__, [&] {
        const auto stream = find<Stream>(handle);
        forbid_capture(*stream);
        stream->held = false;
        wake_engine();
        destroy(stream);
    });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *out) {
    return call(__func__, [&] {
        const auto stream = find_object(handle) ? find<Stream>(handle) : find_stream(handle);
        give(out, *stream->context);
    });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
    return call(__func__, [&] { at(flags) = find_stream(handle)->flags; });
}

CUresult cuStreamGetPriority(CUstream handle, int *priority) {
    return call(__func__, [&] { at(priority) = find_stream(handle)->priority; });
}

CUresult cuStreamQuery(CUstream handle) {
    return call(__func__, [&] {
        const auto stream = find_stream(handle);
        forbid_capture(*stream);
        unsafe_during_capture();
        healthy(stream->context);
        if (!stream->queue.empty()) {
            refuse(CUDA_ERROR_NOT_READY);
        }
    });
}

CUresult cuStreamSynchronize(CUstream handle) {
    return call(__func__, [&] {
        const auto stream = find_stream(handle);
        forbid_capture(*stream);
        unsafe_during_capture();
        finish(stream == stream->context->legacy ? enqueue(stream, nullptr) : last_of(*stream),
               stream->context);
    });
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent event_handle, unsigned flags) {
    return call(__func__, [&] {
        const auto stream = find_stream(stream_handle);
        const auto event = find<Event>(event_handle);
        require(flags == 0, "the flags are not 0");
        healthy(stream->context);
        if (stream->capture || event->capture) {
            capture_wait(stream, *event);
        } else if (event->record) {
            enqueue(stream, nullptr)->after.push_back(event->record);
        }
    });
}

CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void *argument, unsigned flags) {
    return call(__func__, [&] {
        const auto stream = find_stream(handle);
        require(callback != nullptr && flags == 0, "no callback, or the flags are not 0");
        forbid_capture(*stream);
        const auto run = [=, context = healthy(stream->context)] {
            const CUresult status = context->sticky;
            const Unlocked unlocked;
            callback(handle, status, argument);
        };
        enqueue(stream, on_callback_thread(run))->survives_faults = true;
    });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *argument) {
    return call(__func__, [&] {
        require(function != nullptr, "the function is null");
        submit(find_stream(handle), HostWork{function, argument});
    });
}

CUresult cuEventCreate(CUevent *out, unsigned flags) {
    return call(__func__, [&] {
        require(out != nullptr && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
                "no output, or unknown flags");
        const auto event = create<Event>("event", healthy(current_context()));
        event->flags = flags;
        give(out, *event);
    });
}

CUresult cuEventDestroy(CUevent handle) {
    return call(__func__, [&] { destroy(find<Event>(handle)); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return call(__func__, [&] { record(event, stream); });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    return call(__func__, [&] {
        require(flags == 0, "the flags are not 0");
        record(event, stream);
    });
}

CUresult cuEventQuery(CUevent handle) {
    return call(__func__, [&] {
        const auto event = find<Event>(handle);
        forbid_captured(*event);
        unsafe_during_capture();
        healthy(event->context);
        if (event->record && !event->record->done) {
            refuse(CUDA_ERROR_NOT_READY);
        }
    });
}

CUresult cuEventSynchronize(CUevent handle) {
    return call(__func__, [&] {
        current_context();
        const auto event = find<Event>(handle);
        forbid_captured(*event);
        unsafe_during_capture();
        finish(Ref<Operation>(event->record), event->context);
    });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return call(__func__, [&] { elapsed_time(milliseconds, start, end); });
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
    return call(__func__, [&] { elapsed_time(milliseconds, start, end); });
}
