// The cases that need a CUDA driver.
#pragma once

#include "../support/measure.hpp"

namespace bench {

/// Microseconds a kernel in a chain of tiny ones, on a real GPU. `way` is raw, stream, tasks or blocking.
Report gpu_chain(Settings &settings);

/// Calls of each kind a task in steady state, over the driver double. `shape` is chain or wide.
Report driver_calls(Settings &settings);

/// How many of 64 tasks do not get their work to a GPU that finishes nothing, over the driver double.
Report in_flight(Settings &settings);

} // namespace bench
