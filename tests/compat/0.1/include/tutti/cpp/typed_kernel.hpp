// Kernels whose parameters the C++ compiler knows.
#pragma once

#include <tutti/cpp/kernel.hpp>

namespace tutti {

namespace detail {

/// Memory stays memory, so that the launch can check it and keep it.
template <class Parameter, class Argument> auto as_parameter(const Argument &argument) {
    if constexpr (std::is_base_of_v<MemoryRef, Argument>) {
        static_assert(std::is_pointer_v<Parameter>, "memory is the argument of a pointer parameter");
        return MemoryRef(argument.raw());
    } else {
        static_assert(std::is_convertible_v<const Argument &, Parameter>,
                      "the argument does not convert to its parameter's type");
        return static_cast<Parameter>(argument);
    }
}

} // namespace detail

/// A copyable view of a kernel that takes `Parameters`. A launch converts its arguments to them, as a call
/// of a function does, and does not compile if it cannot.
template <class... Parameters> class TypedKernel {
public:
    explicit TypedKernel(KernelRef kernel) noexcept : kernel_(kernel) {}
    /// The view would outlive its kernel.
    explicit TypedKernel(Kernel &&) = delete;

    /// `target` is a stream or a command buffer.
    template <class Target, class... Arguments>
    void launch(const Target &target, const Geometry &geometry, const Arguments &...arguments) const {
        static_assert(sizeof...(Arguments) == sizeof...(Parameters), "give one argument for each parameter");
        target.launch(kernel_, geometry, detail::as_parameter<Parameters>(arguments)...);
    }

private:
    KernelRef kernel_;
};

} // namespace tutti
