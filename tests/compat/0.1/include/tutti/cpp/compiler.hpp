// The kernel compiler.
#pragma once

#include <tutti/cpp/instruction.hpp>
#include <tutti/cpp/task.hpp>

#include <optional>
#include <vector>

namespace tutti {

/// What becomes one kernel. `tutti_kernel_group` describes the fields.
struct KernelGroup {
    /// `KernelGroup::elementwise("axpy", "float a, const float *x, float *y", "y += a * x")`
    static KernelGroup elementwise(std::string name, std::string parameters, std::string statements) {
        KernelGroup group;
        group.name = std::move(name);
        group.parameters = std::move(parameters);
        group.statements = std::move(statements);
        return group;
    }

    /// CUDA C++. `kernel` is needed if it has several kernels, or a template.
    static KernelGroup from_source(std::string name, std::string source, std::string kernel = {}) {
        KernelGroup group;
        group.name = std::move(name);
        group.source = std::move(source);
        group.kernel = std::move(kernel);
        return group;
    }

    std::string name;
    std::string parameters;
    std::string statements;
    std::string source;
    std::string kernel;
    std::vector<std::string> defines;
    std::vector<std::string> include_paths;
    std::vector<std::string> arguments;
    std::optional<Geometry> geometry;
};

/// `tutti_compiler_options` describes the fields. Empty or 0 means the default.
struct CompilerOptions {
    /// Any of `TUTTI_COMPILER_*`.
    uint32_t flags = 0;
    std::string cxx = {};
    std::string nvrtc = {};
    std::string cache_dir = {};
    uint64_t cache_max_bytes = 0;
    Timeout timeout = std::chrono::seconds(0);
};

/// `tutti_compile_options` describes the fields. Empty or 0 means the default.
struct CompileOptions {
    /// Any of `TUTTI_TARGET_*`.
    uint32_t targets = 0;
    std::string cuda_architecture = {};
    tutti_compile_stage last_stage = 0;
    std::vector<std::string> cpu_options = {};
    std::vector<std::string> cuda_options = {};
};

namespace detail {

/// Arrays of C strings, for the length of one call.
class StringArrays {
public:
    /// Null if there are none.
    const char *const *add(const std::vector<std::string> &strings) {
        auto &array = arrays_.emplace_back();
        for (const std::string &string : strings) {
            array.push_back(optional(string));
        }
        return array.empty() ? nullptr : array.data();
    }

    /// Null if it is empty. A zero byte would cut it short, as in a file saved as UTF-16.
    static const char *optional(const std::string &text) {
        if (text.find('\0') != std::string::npos) {
            throw Error(TUTTI_INVALID_ARGUMENT, "a text for the compiler has a zero byte; it must be UTF-8");
        }
        return text.empty() ? nullptr : text.c_str();
    }

private:
    std::vector<std::vector<const char *>> arrays_;
};

inline tutti_kernel_group raw_group(const KernelGroup &group, StringArrays &arrays) {
    auto raw = sized<tutti_kernel_group>();
    raw.name = group.name.c_str();
    raw.kernel = StringArrays::optional(group.kernel);
    raw.source = StringArrays::optional(group.source);
    raw.parameters = StringArrays::optional(group.parameters);
    raw.statements = StringArrays::optional(group.statements);
    // An empty text fails its own group, where a missing one would refuse them all.
    if (raw.parameters != nullptr || raw.statements != nullptr) {
        raw.parameters = group.parameters.c_str();
        raw.statements = group.statements.c_str();
    } else {
        raw.source = group.source.c_str();
    }
    raw.defines = arrays.add(group.defines);
    raw.num_defines = group.defines.size();
    raw.include_paths = arrays.add(group.include_paths);
    raw.num_include_paths = group.include_paths.size();
    raw.arguments = arrays.add(group.arguments);
    raw.num_arguments = group.arguments.size();
    if (group.geometry) {
        raw.geometry = group.geometry->raw();
    }
    return raw;
}

} // namespace detail

/// A batch that is being compiled. Its waits throw the failure of the first group that has one.
class Compilation
    : public Owner<Waitable<tutti_compilation *, tutti_compilation_wait>, tutti_compilation_destroy> {
public:
    using Owner::Owner;

    /// To depend on. It succeeds even if some groups do not compile.
    [[nodiscard]] Task task() const {
        return Task(detail::output<tutti_task>(tutti_compilation_get_task, raw()));
    }

    /// Waits for the batch. The result's strings last as long as the compilation.
    [[nodiscard]] tutti_kernel_group_result result(size_t index) const & {
        task().wait();
        return detail::described<tutti_kernel_group_result>(tutti_compilation_get_result, raw(), index);
    }
    void result(size_t index) const && = delete;

    /// Waits for the batch, and throws if this group has failed.
    [[nodiscard]] Instruction instruction(size_t index) const {
        task().wait();
        return {adopt, detail::output<tutti_instruction *>(tutti_compilation_get_instruction, raw(), index)};
    }
};

/// Compiles kernels as tasks of one scheduler.
class Compiler : public Owner<Handle<tutti_compiler *>, tutti_compiler_destroy> {
public:
    using Owner::Owner;

    explicit Compiler(Handle<tutti_scheduler *> scheduler, const CompilerOptions &options = {})
        : Owner(adopt, nullptr) {
        auto all = detail::sized<tutti_compiler_options>();
        all.flags = options.flags;
        all.cxx = options.cxx.c_str();
        all.nvrtc = options.nvrtc.c_str();
        all.cache_dir = options.cache_dir.c_str();
        all.cache_max_bytes = options.cache_max_bytes;
        all.timeout_ns = options.timeout.raw();
        check(tutti_compiler_create(scheduler.raw(), &all, &raw_));
    }

    /// Starts compiling, and returns at once.
    [[nodiscard]] Compilation compile(const std::vector<KernelGroup> &groups,
                                      const CompileOptions &options = {}) const {
        detail::StringArrays arrays;
        std::vector<tutti_kernel_group> raw_groups;
        raw_groups.reserve(groups.size());
        for (const KernelGroup &group : groups) {
            raw_groups.push_back(detail::raw_group(group, arrays));
        }
        auto all = detail::sized<tutti_compile_options>();
        all.targets = options.targets;
        all.last_stage = options.last_stage;
        all.cuda_architecture = detail::StringArrays::optional(options.cuda_architecture);
        all.cpu_options = arrays.add(options.cpu_options);
        all.num_cpu_options = options.cpu_options.size();
        all.cuda_options = arrays.add(options.cuda_options);
        all.num_cuda_options = options.cuda_options.size();
        return {adopt, detail::output<tutti_compilation *>(tutti_compiler_compile, raw(), raw_groups.data(),
                                                           raw_groups.size(), &all)};
    }

    /// Compiles one group, and waits for it.
    [[nodiscard]] Instruction build(const KernelGroup &group, const CompileOptions &options = {}) const {
        return compile({group}, options).instruction(0);
    }
};

} // namespace tutti
