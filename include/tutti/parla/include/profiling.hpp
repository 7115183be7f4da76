// Parla's logging calls. They do nothing, as in a Parla that is built without logging.
#pragma once

#include <string>

inline int initialize_log(const std::string & /*file*/) { return 0; }
inline int write_log(const std::string & /*file*/) { return 0; }

inline void log_task_msg(int, const std::string &) {}
template <class T> void log_task_1(int, const std::string &, T *) {}
template <class T, class G> void log_task_2(int, const std::string &, T *, const std::string &, G *) {}

inline void log_worker_msg(int, const std::string &) {}
template <class T> void log_worker_1(int, const std::string &, T *) {}
template <class T, class G> void log_worker_2(int, const std::string &, T *, const std::string &, G *) {}

inline void log_scheduler_msg(int, const std::string &) {}
template <class T> void log_scheduler_1(int, const std::string &, T *) {}
template <class T, class G> void log_scheduler_2(int, const std::string &, T *, const std::string &, G *) {}
