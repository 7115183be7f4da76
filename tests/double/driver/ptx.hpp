// An interpreter for the PTX of plain kernels: integer and floating-point arithmetic, branches, global,
// shared and local memory, atomics, block barriers and `cudaGraphSetConditional`. Anything else faults when
// reached.
#pragma once

#include "work.hpp"

namespace cuda_double::ptx {

// clang-format off
#define PTX_OPERATIONS(X) \
    X(abs) X(add) X(and) X(atom) X(bar) X(barrier) X(bfe) X(bfi) X(bra) X(call) X(cas) X(clz) X(copysign) X(cos) \
    X(cvt) X(cvta) X(div) X(ex2) X(exch) X(exit) X(fence) X(fma) X(ld) X(lg2) X(mad) X(max) X(membar) X(min) \
    X(mov) X(mul) X(nanosleep) X(neg) X(not) X(or) X(popc) X(rcp) X(red) X(rem) X(ret) X(rsqrt) X(selp) X(setp) \
    X(shl) X(shr) X(sin) X(sqrt) X(st) X(sub) X(tanh) X(trap) X(xor)
// clang-format on

#define PTX_ENUMERATOR(name) op_##name,
enum Opcode { op_unsupported, op_clock, PTX_OPERATIONS(PTX_ENUMERATOR) };

struct Type {
    /// 'u' (also for bits and predicates), 's' or 'f'.
    char kind = 'u';
    unsigned bits = 0;
};

/// A comparison is the set of outcomes for which it holds.
enum Outcome : unsigned { less = 1, equal = 2, greater = 4, unordered = 8 };

struct Instruction {
    Opcode opcode = op_unsupported;
    /// What an atomic does.
    Opcode combine = op_unsupported;
    Type type, source_type;
    unsigned comparison = 0;
    /// 'n', 'z', 'm' or 'p'.
    char rounding = 'n';
    bool to_integral = false, wide = false, high = false, saturate = false, is_volatile = false;
    /// Register numbers. Constants and addresses of variables have registers too.
    std::vector<size_t> operands;
    /// The length of a `{...}` operand, and whether it comes first.
    size_t lanes = 1;
    bool lanes_first = false;
    /// The register that guards it; 0 is always true.
    size_t guard = 0;
    bool guard_value = true;
    uint64_t offset = 0;
    size_t target = 0;
    std::string name;
};

/// Registers from 1 on are x, y and z of each of these.
constexpr const char *special_registers[] = {"%tid", "%ntid", "%ctaid", "%nctaid"};

/// Where the other state spaces appear among generic addresses: below anything the host maps.
constexpr uint64_t window = 1U << 20U;
constexpr uint64_t parameter_window = 1 * window, shared_window = 2 * window, local_window = 3 * window;

struct Program {
    std::vector<Instruction> code;
    /// The registers' first values.
    std::vector<uint64_t> registers;
    size_t shared_bytes = 0, local_bytes = 0;
    bool has_barrier = false;
};

/// Sets what `name`, such as "ld.global.f32", says about an instruction.
void decode(const std::string &name, Instruction &instruction);
/// The result of an instruction that only computes.
uint64_t evaluate(const Instruction &instruction, Opcode opcode, const uint64_t *inputs);
/// A value's low bits, extended as its type says.
uint64_t extend(uint64_t value, Type type);
Stepper interpret(const KernelWork &work, std::function<void(uint64_t, unsigned)> set_conditional);

} // namespace cuda_double::ptx
