// The copy engine, and its batches.
#pragma once

#include <tutti/cpp/elements.hpp>
#include <tutti/cpp/scheduler.hpp>

#include <vector>

namespace tutti {

/// The fields of `tutti_copy_engine_options`.
struct CopyEngineOptions {
    tutti_copy_path path = TUTTI_COPY_PATH_AUTOMATIC;
    /// Any of `TUTTI_COPY_ENGINE_*`.
    uint32_t flags = 0;
    /// The most threads that work on one submission. 0 means the default, here and below.
    uint32_t max_threads = 0;
    /// A smaller submission is done before its call returns. 1 sends everything to a worker or the device.
    uint64_t offload_size = 0;
    /// How long DSA may make no progress before the task fails.
    Timeout hardware_timeout = std::chrono::seconds(0);

    /// The same for the C API.
    [[nodiscard]] tutti_copy_engine_options raw() const noexcept {
        auto options = detail::sized<tutti_copy_engine_options>();
        options.flags = flags;
        options.path = path;
        options.max_threads = max_threads;
        options.offload_size = offload_size;
        options.hardware_timeout_ns = hardware_timeout.raw();
        return options;
    }
};

/// What is in effect: the fields of `tutti_copy_engine_properties`.
struct CopyEngineProperties {
    tutti_copy_path path;
    uint32_t max_threads;
    uint32_t num_queues;
    uint64_t offload_size;
    std::string description;
};

namespace detail {

/// Keeps a fill's value from taking part in deduction, so that it converts to the element type.
template <class T> using FillValue = std::enable_if_t<std::is_trivially_copyable_v<T>, T>;

template <class T> tutti_copy_entry fill_entry(T *destination, const T &value, size_t count) noexcept {
    return {TUTTI_COPY_ENTRY_FILL, sizeof(T), destination, nullptr, pattern_of<8>(value), bytes_of<T>(count)};
}

} // namespace detail

/// A list of copies, fills and fences. It is checked when it is submitted, which may be many times.
class CopyBatch {
public:
    CopyBatch &copy(void *destination, const void *source, size_t bytes) {
        return add({TUTTI_COPY_ENTRY_COPY, 0, destination, source, 0, bytes});
    }

    template <class T> CopyBatch &fill(T *destination, detail::FillValue<T> value, size_t count) {
        return add(detail::fill_entry(destination, value, count));
    }

    /// All entries so far finish before any later one starts.
    CopyBatch &fence() { return add({TUTTI_COPY_ENTRY_FENCE, 0, nullptr, nullptr, 0, 0}); }

    [[nodiscard]] const std::vector<tutti_copy_entry> &entries() const noexcept { return entries_; }

private:
    CopyBatch &add(const tutti_copy_entry &entry) {
        entries_.push_back(entry);
        return *this;
    }

    std::vector<tutti_copy_entry> entries_;
};

/// Copies and fills host memory. Each submission is a task, and its memory is in use until that has ended.
class CopyEngine : public Owner<Handle<tutti_copy_engine *>, tutti_copy_engine_destroy> {
public:
    using Owner::Owner;

    explicit CopyEngine(const SchedulerRef &scheduler, const CopyEngineOptions &options = {})
        : Owner(adopt, create(scheduler, options.raw())) {}

    /// As `std::memcpy`.
    Task copy(void *destination, const void *source, size_t bytes, TaskList dependencies = {}) const {
        return Task(detail::output<tutti_task>(tutti_copy_engine_submit_copy, raw(), destination, source,
                                               bytes, dependencies.data(), dependencies.size()));
    }

    /// Sets `count` elements of 1, 2, 4 or 8 bytes to `value`.
    template <class T>
    Task fill(T *destination, detail::FillValue<T> value, size_t count, TaskList dependencies = {}) const {
        const tutti_copy_entry entry = detail::fill_entry(destination, value, count);
        return Task(detail::output<tutti_task>(tutti_copy_engine_submit_fill, raw(), entry.destination,
                                               entry.pattern, entry.pattern_size, entry.size,
                                               dependencies.data(), dependencies.size()));
    }

    Task submit(const CopyBatch &batch, TaskList dependencies = {}) const {
        return Task(detail::output<tutti_task>(tutti_copy_engine_submit_batch, raw(), batch.entries().data(),
                                               batch.entries().size(), dependencies.data(),
                                               dependencies.size()));
    }

    [[nodiscard]] CopyEngineProperties properties() const {
        const auto found =
            detail::described<tutti_copy_engine_properties>(tutti_copy_engine_get_properties, raw());
        return {found.path, found.max_threads, found.num_queues, found.offload_size, found.description};
    }

    [[nodiscard]] tutti_copy_engine_statistics statistics() const {
        return detail::described<tutti_copy_engine_statistics>(tutti_copy_engine_get_statistics, raw());
    }

private:
    static Raw create(const SchedulerRef &scheduler, const tutti_copy_engine_options &options) {
        return detail::output<Raw>(tutti_copy_engine_create, scheduler.raw(), &options);
    }
};

} // namespace tutti
