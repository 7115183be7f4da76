// Parla keeps a task's requirements in classes of this header. Tutti keeps them in the library, and a host
// states them through InnerTask::add_device_req and its brackets.
#pragma once

#include "device.hpp"

#include <memory>
