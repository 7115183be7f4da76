// Parla's logging calls. Each message becomes a mark in Tutti's trace, if one is being recorded.
//
// Parla names a log file in every run, so that name starts nothing: TUTTI_TRACE does.
#pragma once

#include <tutti/tutti.h>

#include <string>
#include <type_traits>

namespace tutti::parla::logging {

template <class T, class = void> inline constexpr bool is_task = false;
template <class T> inline constexpr bool is_task<T, std::void_t<decltype(&T::instance)>> = true;
template <class T, class = void> inline constexpr bool is_worker = false;
template <class T> inline constexpr bool is_worker<T, std::void_t<decltype(&T::thread_idx)>> = true;

inline std::string text(const std::string &message) { return message; }

template <class T> std::string text([[maybe_unused]] T *object) {
    if constexpr (is_task<T>) {
        return object != nullptr ? "task '" + object->name + "'" : "no task";
    } else if constexpr (is_worker<T>) {
        return object != nullptr ? "worker " + std::to_string(object->thread_idx) : "no worker";
    } else {
        return "an object";
    }
}

template <class... Parts> void write(const char *category, int level, const Parts &...parts) {
    static constexpr const char *levels[] = {"trace", "debug", "info", "warning", "error", "fatal"};
    if (tutti_trace_is_active() != 0) {
        std::string line =
            std::string(category) + ' ' + (level >= 0 && level < 6 ? levels[level] : "log") + ':';
        ((line += ' ' + text(parts)), ...);
        tutti_trace_mark(line.c_str());
    }
}

} // namespace tutti::parla::logging

inline int initialize_log(const std::string & /*file*/) { return 0; }

/// Brings the trace's own files up to date. Returns 1 if that fails.
inline int write_log(const std::string & /*file*/) { return tutti_trace_flush() == TUTTI_OK ? 0 : 1; }

inline void log_task_msg(int level, const std::string &message) {
    tutti::parla::logging::write("task", level, message);
}
template <class T> void log_task_1(int level, const std::string &message, T *object) {
    tutti::parla::logging::write("task", level, message, object);
}
template <class T, class G>
void log_task_2(int level, const std::string &message, T *object, const std::string &more, G *other) {
    tutti::parla::logging::write("task", level, message, object, more, other);
}

inline void log_worker_msg(int level, const std::string &message) {
    tutti::parla::logging::write("worker", level, message);
}
template <class T> void log_worker_1(int level, const std::string &message, T *object) {
    tutti::parla::logging::write("worker", level, message, object);
}
template <class T, class G>
void log_worker_2(int level, const std::string &message, T *object, const std::string &more, G *other) {
    tutti::parla::logging::write("worker", level, message, object, more, other);
}

inline void log_scheduler_msg(int level, const std::string &message) {
    tutti::parla::logging::write("scheduler", level, message);
}
template <class T> void log_scheduler_1(int level, const std::string &message, T *object) {
    tutti::parla::logging::write("scheduler", level, message, object);
}
template <class T, class G>
void log_scheduler_2(int level, const std::string &message, T *object, const std::string &more, G *other) {
    tutti::parla::logging::write("scheduler", level, message, object, more, other);
}
