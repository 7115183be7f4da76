// Which devices have, or are going to get, a copy of each array. Tasks go where their arrays are.
#pragma once

#include "device_manager.hpp"
#include "parray.hpp"

using namespace parray;

/// A slice stands for its whole array. Tracked bytes do not count against a device's free memory.
class PArrayTracker {
public:
    PArrayTracker(DeviceManager *devices)
        : handle_(tutti_parla_manager_share(DeviceManager::handle_of(devices))) {}
    PArrayTracker(const PArrayTracker &) = delete;
    PArrayTracker &operator=(const PArrayTracker &) = delete;
    ~PArrayTracker() { tutti_parla_manager_destroy(handle_); }

    void track_parray(const InnerPArray &array, DevID_t global_id) { set(&array, global_id, true); }
    void untrack_parray(const InnerPArray &array, DevID_t global_id) { set(&array, global_id, false); }
    void reserve_parray(const InnerPArray &array, Device *device) { set(&array, id_of(device), true); }
    void release_parray(const InnerPArray &array, Device *device) { set(&array, id_of(device), false); }

    bool get_parray_state(DevID_t global_id, uint64_t parent_id) const {
        return tutti_parla_manager_is_tracked(handle_, global_id, parent_id);
    }

private:
    friend class InnerScheduler;

    static DevID_t id_of(const Device *device) {
        return device != nullptr ? device->get_global_id() : static_cast<DevID_t>(-1);
    }

    void set(const InnerPArray *array, DevID_t global_id, bool tracked) {
        tutti_parla_manager_set_tracked(handle_, global_id, InnerPArray::handle_of(array), tracked);
    }

    tutti_parla_manager *handle_;
};
