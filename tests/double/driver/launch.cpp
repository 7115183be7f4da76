// Kernel launches. A kernel runs as the host function registered for its name, or else as interpreted PTX.
#include "ptx.hpp"
#include "work.hpp"

namespace cuda_double {
namespace {

template <class T> const T *find_by_pattern(const std::map<std::string, T> &table, const std::string &name) {
    // Backwards, so that an exact name or a longer prefix wins.
    for (auto entry = table.rbegin(); entry != table.rend(); ++entry) {
        if (matches(entry->first, name)) {
            return &entry->second;
        }
    }
    return nullptr;
}

bool within(Dimensions size, int device, CUdevice_attribute x_limit) {
    const auto fits = [&](unsigned extent, int axis) {
        const int limit = attribute_of(device, static_cast<CUdevice_attribute>(x_limit + axis));
        return extent > 0 && extent <= static_cast<unsigned>(limit);
    };
    return fits(size.x, 0) && fits(size.y, 1) && fits(size.z, 2);
}

std::vector<char> pack(const KernelImage &image, void **parameters, void **extra) {
    std::vector<char> packed(image.parameter_bytes());
    require(parameters == nullptr || extra == nullptr, "parameters are given in both ways");
    if (packed.empty()) {
        return packed;
    }
    if (extra == nullptr) {
        for (size_t i = 0; i < image.parameters.size(); ++i) {
            require(parameters != nullptr && parameters[i] != nullptr, "a parameter is missing");
            std::memcpy(&packed[image.parameters[i].offset], parameters[i], image.parameters[i].size);
        }
        return packed;
    }
    const void *buffer = nullptr;
    size_t size = 0;
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
            buffer = extra[1];
        } else {
            require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE, "unknown extra option");
            size = at(static_cast<size_t *>(extra[1]));
        }
    }
    if (buffer == nullptr || size != packed.size()) {
        refuse(size > packed.size() ? CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES : CUDA_ERROR_INVALID_VALUE);
    }
    std::memcpy(packed.data(), buffer, size);
    return packed;
}

void set_condition(Conditions *conditions, const KernelWork &work, uint64_t handle, unsigned value) {
    require(conditions != nullptr && conditions->count(handle) > 0,
            "set a conditional handle that is not of the running graph", CUDA_ERROR_ILLEGAL_ADDRESS);
    Condition &condition = conditions->at(handle);
    require(condition.context == work.function->context.get(), "set another context's conditional handle",
            CUDA_ERROR_ILLEGAL_ADDRESS);
    condition.value = value;
}

/// Used without the lock.
class HostLaunch final : public Launch {
public:
    HostLaunch(const KernelWork &work, Conditions *conditions) : work_(work), conditions_(conditions) {
        grid = work.grid;
        block = work.block;
        shared_bytes = work.shared_bytes;
        device = work.function->context->device;
        name = work.function->image.name.c_str();
    }

    const void *parameter(size_t index, size_t size) override {
        const Locked locked;
        const auto &parameters = work_.function->image.parameters;
        require(index < parameters.size() && parameters[index].size == size, "has no such parameter",
                CUDA_ERROR_LAUNCH_FAILED);
        return &work_.parameters[parameters[index].offset];
    }

    void *memory(uint64_t address, size_t bytes) override {
        if (bytes == 0) {
            return nullptr;
        }
        const Locked locked;
        const auto &allocation =
            *touched_.insert(access(address, bytes, work_.function->context.get())).first;
        return allocation->bytes + (address - allocation->address);
    }

    void set_conditional(uint64_t handle, unsigned value) override {
        const Locked locked;
        set_condition(conditions_, work_, handle, value);
    }

    void fault(int code) override { refuse(static_cast<CUresult>(code)); }

private:
    const KernelWork &work_;
    Conditions *conditions_;
    std::set<Ref<Allocation>> touched_;
};

void run_on_host(const HostKernel &kernel, const KernelWork &work, Conditions *conditions) {
    std::vector<size_t> sizes;
    for (const Parameter &parameter : work.function->image.parameters) {
        sizes.push_back(parameter.size);
    }
    require(kernel.parameter_sizes.empty() || kernel.parameter_sizes == sizes,
            "has other parameters than were registered", CUDA_ERROR_LAUNCH_FAILED);
    if (const auto body = kernel.body) {
        HostLaunch launch(work, conditions);
        const Unlocked unlocked;
        body(launch);
    }
}

/// Returns the rest of the run, if there is any.
Stepper begin_kernel(const KernelWork &work, Conditions *conditions) {
    const KernelImage &image = work.function->image;
    if (const int *code = find_by_pattern(driver().faulty_kernels, image.name)) {
        refuse(static_cast<CUresult>(*code));
    }
    ++driver().kernel_runs[image.name];
    if (const HostKernel *kernel = find_by_pattern(driver().kernels, image.name)) {
        run_on_host(*kernel, work, conditions);
        return nullptr;
    }
    require(image.program != nullptr, "comes from a cubin, and has no registered host function",
            CUDA_ERROR_ILLEGAL_INSTRUCTION);
    return ptx::interpret(work, [work, conditions](uint64_t handle, unsigned value) {
        set_condition(conditions, work, handle, value);
    });
}

/// Has breaches reported under the kernel's name.
struct Blame {
    explicit Blame(const char *name) : previous(std::exchange(this_thread().call, name)) {}
    Blame(const Blame &) = delete;
    ~Blame() { this_thread().call = previous; }

    const char *previous;
};

} // namespace

KernelWork kernel_work(CUfunction handle, Dimensions grid, Dimensions block, unsigned shared_bytes,
                       void **parameters, void **extra) {
    const auto function = find<Function>(handle);
    const int device = function->context->device;
    const int max_threads = std::min(attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                                     function->image.max_threads);
    if (!within(grid, device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X) ||
        !within(block, device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X) ||
        block.count() > static_cast<uint64_t>(max_threads) ||
        shared_bytes > static_cast<unsigned>(function->max_dynamic_shared)) {
        refuse(CUDA_ERROR_INVALID_VALUE);
    }
    return {function, grid, block, shared_bytes, pack(function->image, parameters, extra)};
}

Stepper start_kernel(const KernelWork &work, const Ref<Conditions> &conditions) {
    return [work, conditions, rest = Stepper()]() mutable {
        const Blame blame(work.function->image.name.c_str());
        require(!work.function->module.expired(), "its module was unloaded before it ended",
                CUDA_ERROR_ILLEGAL_INSTRUCTION);
        if (!rest) {
            rest = begin_kernel(work, conditions.get());
        }
        return rest ? rest() : Step::done;
    };
}

} // namespace cuda_double

using namespace cuda_double;

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void **parameters, void **extra) {
    return call(__func__, [&] {
        const auto stream = find_own_stream(handle);
        const KernelWork work = kernel_work(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                                            shared_bytes, parameters, extra);
        // A caller cannot ask a function for its context, so this is no breach.
        if (work.function->context != stream->context) {
            refuse(CUDA_ERROR_INVALID_HANDLE);
        }
        submit(stream, work);
    });
}
