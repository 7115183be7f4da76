// Tutti for C++17: a header-only layer over tutti.h, whose comments give the rules of each call.
//
// - A class stands for the C type of its name, and a member forwards to the C call of its name, less any
//   `get_`: `Device::trim` is `tutti_device_trim`. Only what differs from C has a comment of its own.
// - A call that fails throws `tutti::Error`. A wait rethrows what a body threw, with its own type.
// - Owners, such as `Stream`, are move-only and destroy their object. Views, such as `StreamRef`, `Task` and
//   `Context`, are copyable and keep nothing alive. An owner converts to its view.
// - `raw()` gives the C handle of any of them. A const object is a const handle: its calls all work.
// - Sizes and offsets are in bytes, and a `count` is in elements. Flags and constants are those of C.
// - `tutti::detail` and the names of the files in tutti/cpp may change. The rest stays, as tutti.h does.
#pragma once

#include <tutti/cpp/array.hpp>
#include <tutti/cpp/barrier.hpp>
#include <tutti/cpp/command_buffer.hpp>
#include <tutti/cpp/compiler.hpp>
#include <tutti/cpp/context.hpp>
#include <tutti/cpp/copy_engine.hpp>
#include <tutti/cpp/device.hpp>
#include <tutti/cpp/error.hpp>
#include <tutti/cpp/event.hpp>
#include <tutti/cpp/kernel.hpp>
#include <tutti/cpp/memory.hpp>
#include <tutti/cpp/numa.hpp>
#include <tutti/cpp/placement.hpp>
#include <tutti/cpp/scheduler.hpp>
#include <tutti/cpp/space.hpp>
#include <tutti/cpp/stream.hpp>
#include <tutti/cpp/task.hpp>
#include <tutti/cpp/trace.hpp>
#include <tutti/cpp/typed_kernel.hpp>
#include <tutti/cpp/version.hpp>
#include <tutti/cpp/worker.hpp>
