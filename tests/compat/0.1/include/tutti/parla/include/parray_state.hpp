// The host's own record of where an array has copies. Scheduling does not read it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace parray {

/// Devices are named by their array id, which is -1 for the CPU.
class PArrayState {
public:
    PArrayState() = default;
    PArrayState(const PArrayState &other) { copies_->by_device = other.copies_->snapshot(); }
    PArrayState &operator=(const PArrayState &) = delete;
    ~PArrayState() = default;

    bool exists_on_device(int device) const { return copies_->get(device).exists; }
    bool valid_on_device(int device) const { return copies_->get(device).valid; }
    void set_exist_on_device(int device, bool exists) { copies_->set(device, &Copy::exists, exists); }
    void set_valid_on_device(int device, bool valid) { copies_->set(device, &Copy::valid, valid); }

private:
    friend class InnerPArray;

    struct Copy {
        bool exists = false;
        bool valid = false;
    };

    /// Shared with the arrays, which may be deleted later.
    struct Copies {
        std::map<int, Copy> snapshot() {
            const std::lock_guard<std::mutex> lock(mutex);
            return by_device;
        }

        Copy get(int device) {
            const std::lock_guard<std::mutex> lock(mutex);
            return by_device[device];
        }

        void set(int device, bool Copy::*flag, bool value) {
            const std::lock_guard<std::mutex> lock(mutex);
            by_device[device].*flag = value;
        }

        std::mutex mutex;
        std::map<int, Copy> by_device;
    };

    std::shared_ptr<Copies> copies_ = std::make_shared<Copies>();
};

} // namespace parray
