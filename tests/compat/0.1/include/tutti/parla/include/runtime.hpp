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
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <exception>
#include <fstream>
#include <iostream>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <queue>
#include <stack>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include <sys/time.h>
#include <unistd.h>

using namespace std::chrono_literals;
using namespace std::string_view_literals;

// Parla's own headers open these two. That can make a host's names ambiguous, so the host has to ask for it.
#ifdef TUTTI_PARLA_OPEN_STD
using namespace std;
using namespace std::chrono;
#endif

using WorkerQueue = ProtectedQueue<InnerWorker *>;
using WorkerList = ProtectedVector<InnerWorker *>;
using TaskQueue = ProtectedQueue<InnerTask *>;
using TaskList = ProtectedVector<InnerTask *>;
using SpaceList = ProtectedVector<TaskBarrier *>;
using PointerList = ProtectedVector<uintptr_t>;
