// Parla's runtime.hpp, on Tutti. docs/parla.md says what differs.
//
// The classes forward to tutti_parla.h and keep no state in statics, so objects may cross shared libraries.
// The host may delete any of them at any time, in any order. A call that goes wrong writes one line to
// stderr.
#pragma once

#include "containers.hpp"
#include "device_manager.hpp"
#include "gpu_utility.hpp"
#include "parray.hpp"
#include "parray_tracker.hpp"
#include "profiling.hpp"
#include "resource_requirements.hpp"
#include "resources.hpp"

#include "../runtime/barrier.hpp"
#include "../runtime/scheduler.hpp"

// Hosts count on getting these from this header.
#include <atomic>
#include <cassert>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <fstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>

using namespace std::chrono_literals;

using WorkerQueue = ProtectedQueue<InnerWorker *>;
using WorkerList = ProtectedVector<InnerWorker *>;
using TaskQueue = ProtectedQueue<InnerTask *>;
using TaskList = ProtectedVector<InnerTask *>;
using SpaceList = ProtectedVector<TaskBarrier *>;
using PointerList = ProtectedVector<uintptr_t>;
