// Arrays, and the data tasks that move them.
#pragma once

#include <tutti/cpp/task.hpp>

#include <optional>

namespace tutti {

namespace detail {

inline tutti_array_options array_options(CString name, uint32_t flags) noexcept {
    auto options = sized<tutti_array_options>();
    options.name = name.get();
    options.flags = flags;
    return options;
}

} // namespace detail

/// What a data task is to do. Its references last until that ends.
struct Transfer {
    /// The task that will use the array.
    Task owner;
    ArrayRef array;
    tutti_access_mode mode;
    uint32_t slot;
    /// Where the array must be.
    DeviceRef device;

    /// Nothing if the task is not a data task, or has ended.
    static std::optional<Transfer> of(Task task) {
        const auto raw = detail::described<tutti_transfer>(tutti_task_get_transfer, task.raw());
        if (raw.is_data_task == 0) {
            return std::nullopt;
        }
        return Transfer{Task(raw.owner), ArrayRef(raw.access.array), raw.access.mode, raw.access.slot,
                        DeviceRef(raw.device)};
    }
};

/// Holds an array or a slice, which lives on while slices or tasks use it. The destructor of an array that is
/// still registered waits for its tasks and writes its data back.
class Array : public detail::ArrayOwner<ArrayRef> {
public:
    using ArrayOwner::ArrayOwner;

    /// A managed array in the caller's memory, which has its first contents.
    static Array register_memory(CString name, void *address, uint64_t bytes) {
        return register_memory(name, address, bytes, 0);
    }
    /// `flags` are any of `TUTTI_ARRAY_*`.
    static Array register_memory(CString name, void *address, uint64_t bytes, uint32_t flags) {
        const tutti_array_options options = detail::array_options(name, flags);
        return {adopt, detail::output<tutti_array *>(tutti_array_register, address, bytes, &options)};
    }

    /// A managed array that must be written before it is read.
    static Array allocate(CString name, uint64_t bytes) { return allocate(name, bytes, 0); }
    static Array allocate(CString name, uint64_t bytes, uint32_t flags) {
        const tutti_array_options options = detail::array_options(name, flags);
        return {adopt, detail::output<tutti_array *>(tutti_array_allocate, bytes, &options)};
    }

    /// An array that orders tasks and holds no data.
    static Array token(CString name = {}) {
        return {adopt, detail::output<tutti_array *>(tutti_array_create_token, name.get())};
    }

    /// An array whose data the host keeps. Its data tasks call `mover(const Transfer &)`, maybe several at
    /// once, which throws to fail. `mover` is not copied, and must last until they have ended.
    template <class Mover> static Array declare(CString name, uint64_t bytes, Mover &mover) {
        static_assert(std::is_class_v<Mover>, "a mover is a lambda or a function object");
        return create(name, bytes, call_mover<Mover>, const_cast<std::remove_const_t<Mover> *>(&mover));
    }

    /// The mover would be destroyed before it was called.
    template <class Mover> static Array declare(CString name, uint64_t bytes, const Mover &&mover) = delete;

    /// The same, but the data tasks go to host workers, with `host_array` as their `host_task`.
    static Array declare_for_workers(CString name, uint64_t bytes, void *host_array) {
        return create(name, bytes, nullptr, host_array);
    }

private:
    template <class Mover> static int32_t call_mover(void *mover, tutti_context *context) {
        TUTTI_TRY {
            const Task task(detail::output<tutti_task>(tutti_context_get_task, context));
            if (const std::optional<Transfer> transfer = Transfer::of(task)) {
                (*static_cast<Mover *>(mover))(*transfer);
            }
            return 0;
        } TUTTI_CATCH {
            return detail::fail_with_current_exception(context);
        }
    }

    static Array create(CString name, uint64_t bytes, tutti_task_fn mover, void *host_array) {
        auto declaration = detail::sized<tutti_array_declaration>();
        declaration.name = name.get();
        declaration.size_bytes = bytes;
        declaration.mover = mover;
        declaration.host_array = host_array;
        return {adopt, detail::output<tutti_array *>(tutti_array_declare, &declaration)};
    }
};

inline Task ArrayRef::prefetch(Handle<tutti_scheduler *> scheduler, DeviceRef device) const {
    return Task(detail::output<tutti_task>(tutti_array_prefetch, raw(), scheduler.raw(), device.raw()));
}

inline Task ArrayRef::write_back(Handle<tutti_scheduler *> scheduler) const {
    return Task(detail::output<tutti_task>(tutti_array_write_back, raw(), scheduler.raw()));
}

inline Task ArrayRef::discard(Handle<tutti_scheduler *> scheduler) const {
    return Task(detail::output<tutti_task>(tutti_array_discard, raw(), scheduler.raw()));
}

inline Array ArrayRef::slice(uint64_t offset_bytes, uint64_t bytes) const {
    return {adopt, detail::output<tutti_array *>(tutti_array_slice, raw(), offset_bytes, bytes)};
}

} // namespace tutti
