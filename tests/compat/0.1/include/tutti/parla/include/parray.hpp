// What Parla's scheduler knows of an array. The data stays with the host.
#pragma once

#include "device.hpp"
#include "parray_state.hpp"

class InnerTask;
class PArrayTracker;

namespace parray {

class InnerPArray {
public:
    uint64_t id;
    /// The id of the whole array.
    uint64_t parent_id;

    /// `parent` is null for a whole array.
    InnerPArray(void *py_parray, uint64_t own_id, uint64_t whole_id, InnerPArray *parent, PArrayState *state,
                DevID_t /*num_devices*/)
        : id(own_id), parent_id(whole_id), py_parray_(py_parray), parent_(parent),
          copies_(state != nullptr ? state->copies_ : nullptr),
          handle_(tutti_parla_array_create(py_parray, whole_id, handle_of(parent))) {}
    InnerPArray(const InnerPArray &) = delete;
    InnerPArray &operator=(const InnerPArray &) = delete;
    ~InnerPArray() { tutti_parla_array_destroy(handle_); }

    uint64_t get_size() const { return tutti_parla_array_get_size(handle_); }
    void set_size(uint64_t bytes) { tutti_parla_array_set_size(handle_, bytes); }

    bool exists_on_device(uint64_t device) const { return copy_on(device).exists; }
    bool valid_on_device(uint64_t device) const { return copy_on(device).valid; }

    /// The tasks that are mapped to the device, have not ended, and use any part of the whole array.
    size_t get_num_active_tasks(DevID_t global_id) const {
        return tutti_parla_array_get_num_active_tasks(handle_, global_id);
    }

    void *get_py_parray() const { return py_parray_; }
    uint64_t get_parray_parentid() const { return parent_id; }
    InnerPArray *get_parent_parray() { return parent_ != nullptr ? parent_ : this; }

private:
    friend class ::InnerTask;
    friend class ::PArrayTracker;

    static tutti_parla_array *handle_of(const InnerPArray *array) {
        return array != nullptr ? array->handle_ : nullptr;
    }

    PArrayState::Copy copy_on(uint64_t device) const {
        return copies_ ? copies_->get(static_cast<int>(device)) : PArrayState::Copy{};
    }

    void *py_parray_;
    InnerPArray *parent_;
    std::shared_ptr<PArrayState::Copies> copies_;
    tutti_parla_array *handle_;
};

} // namespace parray
