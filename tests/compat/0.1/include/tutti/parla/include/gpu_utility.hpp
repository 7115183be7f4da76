// Parla's busy sleeps, and its calls on CUDA handles. Without a CUDA driver, the latter do nothing.
#pragma once

#include "../tutti_parla.h"

#include <cstdint>

inline void cpu_busy_sleep(unsigned int microseconds) {
    tutti_parla_cpu_busy_sleep(microseconds, nullptr, 0);
}

/// Reads round and round the `size` values meanwhile, and returns the sum of what it read.
inline double cpu_busy_sleep_data(unsigned int microseconds, unsigned int size, const double *data) {
    return tutti_parla_cpu_busy_sleep(microseconds, data, size);
}

/// Enqueues a kernel that spins for so many clock cycles.
inline void gpu_busy_sleep(int device, unsigned long cycles, uintptr_t stream) {
    tutti_parla_gpu_busy_sleep(device, cycles, stream);
}

inline void event_synchronize(uintptr_t event) { tutti_parla_event_synchronize(event); }

/// Makes the stream wait for the event.
inline void event_wait(uintptr_t event, uintptr_t stream) { tutti_parla_event_wait(event, stream); }

inline void stream_synchronize(uintptr_t stream) { tutti_parla_stream_synchronize(stream); }
