// Traces, and the description of unfinished tasks.
#pragma once

#include <tutti/cpp/handle.hpp>

#include <string>

namespace tutti {

/// An empty path means no such file. In each, `%p` stands for the process id, and `-` is the standard error.
struct TraceOptions {
    /// Chrome's trace-event JSON, which Perfetto opens.
    std::string timeline_path{};
    /// Graphviz's DOT.
    std::string graph_path{};
    std::string summary_path{};
    /// The most memory that events may take. 0 means 512 MiB.
    uint64_t max_bytes = 0;

    /// The same for the C API. It points into this object.
    [[nodiscard]] tutti_trace_options raw() const noexcept {
        auto options = detail::sized<tutti_trace_options>();
        options.timeline_path = timeline_path.c_str();
        options.graph_path = graph_path.c_str();
        options.summary_path = summary_path.c_str();
        options.max_bytes = max_bytes;
        return options;
    }
};

/// Records the whole process for as long as it lives: `Trace trace({"timeline.json"})`.
class Trace {
public:
    explicit Trace(const TraceOptions &options) {
        const tutti_trace_options raw = options.raw();
        check(tutti_trace_start(&raw));
    }
    Trace(Trace &&other) noexcept : recording_(std::exchange(other.recording_, false)) {}
    Trace &operator=(Trace &&) = delete;

    ~Trace() {
        if (recording_) {
            tutti_trace_stop(nullptr);
        }
    }

    /// Ends the trace now. Unlike the destructor it throws if a file could not be written.
    tutti_trace_summary stop() {
        if (!std::exchange(recording_, false)) {
            detail::refuse(TUTTI_INVALID_STATE, "the trace has already been stopped");
        }
        return detail::described<tutti_trace_summary>(tutti_trace_stop);
    }

    /// These three apply to whichever trace is being recorded, also one that `TUTTI_TRACE` started.
    [[nodiscard]] static bool is_active() noexcept { return tutti_trace_is_active() != 0; }
    static void mark(CString text) { check(tutti_trace_mark(text.get())); }
    static void flush() { check(tutti_trace_flush()); }

    /// Writes the files of a trace from the events that a process has left.
    static void convert(CString events_path, const TraceOptions &options, uint32_t flags = 0) {
        const tutti_trace_options raw = options.raw();
        check(tutti_trace_convert(events_path.get(), &raw, flags));
    }

private:
    bool recording_ = true;
};

/// Every unfinished task of the process and what it waits for, one to a line.
[[nodiscard]] inline std::string describe_tasks() {
    std::string text;
    size_t length = 0;
    do {
        // With room for the tasks that come meanwhile.
        text.resize(2 * length + 1024);
        check(tutti_describe_tasks(text.data(), text.size() + 1, &length));
    } while (length > text.size());
    text.resize(length);
    return text;
}

} // namespace tutti
