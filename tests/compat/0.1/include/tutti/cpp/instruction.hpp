// Instructions: compiled kernels that run on any device.
#pragma once

#include <tutti/cpp/scope.hpp>
#include <tutti/cpp/stream.hpp>

namespace tutti {

/// A copyable view of an instruction.
class InstructionRef : public Handle<tutti_instruction *> {
public:
    using Handle::Handle;

    /// Enqueues the kernel, with the arguments that `scope` has now.
    void run(ScopeRef scope, StreamRef stream) const {
        check(tutti_instruction_run(raw(), scope.raw(), stream.raw(), nullptr));
    }

    /// The same, with `geometry` in place of the group's.
    void run(ScopeRef scope, StreamRef stream, const Geometry &geometry) const {
        const tutti_geometry shape = geometry.raw();
        check(tutti_instruction_run(raw(), scope.raw(), stream.raw(), &shape));
    }

    /// For `stream.launch`, which takes arguments by position.
    [[nodiscard]] Kernel kernel(DeviceRef device) const {
        return {adopt, detail::output<tutti_kernel *>(tutti_instruction_get_kernel, raw(), device.raw())};
    }
};

/// Owns an instruction. The destructor does not wait, and runs that are already enqueued still happen.
using Instruction = Owner<InstructionRef, tutti_instruction_destroy>;

} // namespace tutti
