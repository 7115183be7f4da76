// Runs a grid of PTX threads, a slice at a time: blocks from last to first, and each thread of a block until
// it ends or reaches a barrier.
#include "ptx.hpp"

namespace cuda_double::ptx {
namespace {

constexpr int instructions_per_step = 20'000;
/// A thread that makes this many volatile loads or looks at the clock is taken to be waiting.
constexpr int loads_per_poll = 64;

struct Thread {
    std::vector<uint64_t> registers;
    std::vector<char> local;
    size_t next = 0;
    bool running = false;
};

class Grid {
public:
    Grid(const KernelWork &work, std::function<void(uint64_t, unsigned)> set_conditional)
        : work_(work), program_(*work.function->image.program), set_conditional_(std::move(set_conditional)),
          blocks_left_(work.grid.count()), index_(work.block.count()) {
        // Without barriers, one thread's registers serve all in turn.
        threads_.resize(program_.has_barrier ? work.block.count() : 1,
                        {program_.registers, std::vector<char>(program_.local_bytes)});
    }

    Step operator()() {
        for (int budget = instructions_per_step; budget > 0;) {
            if (index_ == work_.block.count() && !begin_pass()) {
                return Step::done;
            }
            Thread &thread = threads_[index_ % threads_.size()];
            if (first_pass_ && !thread.running) {
                begin_thread(thread);
            }
            bool goes_on = thread.running;
            for (; goes_on && budget > 0; --budget) {
                goes_on = execute(thread, program_.code[thread.next++]);
                if (volatile_loads_ == loads_per_poll) {
                    volatile_loads_ = 0;
                    return Step::polling;
                }
            }
            if (!goes_on) {
                at_barrier_ |= thread.running;
                volatile_loads_ = 0;
                ++index_;
            }
        }
        return Step::more;
    }

private:
    /// Starts the next pass over a block's threads, if there is one.
    bool begin_pass() {
        index_ = 0;
        first_pass_ = !std::exchange(at_barrier_, false);
        if (first_pass_) {
            shared_.assign(program_.shared_bytes + work_.shared_bytes, '\xcd');
        }
        return !first_pass_ || blocks_left_-- > 0;
    }

    void begin_thread(Thread &thread) const {
        uint64_t *special = &thread.registers[1];
        for (const auto &[size, index] :
             {std::pair(work_.block, index_), std::pair(work_.grid, blocks_left_)}) {
            const uint64_t values[] = {
                index % size.x, index / size.x % size.y, index / size.x / size.y, size.x, size.y, size.z};
            special = std::copy(std::begin(values), std::end(values), special);
        }
        thread.next = 0;
        thread.running = true;
    }

    char *memory(Thread &thread, uint64_t address, size_t bytes) {
        require(address % bytes == 0, "used a misaligned address", CUDA_ERROR_MISALIGNED_ADDRESS);
        if (address < parameter_window || address >= local_window + window) {
            const auto allocation = access(address, bytes, work_.function->context.get());
            return allocation->bytes + (address - allocation->address);
        }
        auto &space = address >= local_window    ? thread.local
                      : address >= shared_window ? shared_
                                                 : work_.parameters;
        require(address % window + bytes <= space.size(), "ran past its parameters, shared or local memory",
                CUDA_ERROR_ILLEGAL_ADDRESS);
        return &space[address % window];
    }

    static uint64_t load(const char *from, Type type) {
        uint64_t value = 0;
        std::memcpy(&value, from, type.bits / 8);
        return extend(value, type);
    }

    /// Returns false at the thread's end or at a barrier.
    bool execute(Thread &thread, const Instruction &instruction) {
        if (((thread.registers[instruction.guard] & 1U) != 0) != instruction.guard_value) {
            return true;
        }
        switch (instruction.opcode) {
        case op_ret:
        case op_exit:
            return thread.running = false;
        case op_bar:
        case op_barrier:
            return false;
        case op_bra:
            thread.next = instruction.target;
            break;
        case op_trap:
            refuse(CUDA_ERROR_LAUNCH_FAILED);
        case op_membar:
        case op_fence:
        case op_nanosleep:
            std::atomic_thread_fence(std::memory_order_seq_cst);
            break;
        default:
            move_data(thread, instruction);
        }
        return true;
    }

    void move_data(Thread &thread, const Instruction &instruction) {
        const auto &operands = instruction.operands;
        const auto operand = [&](size_t i) -> uint64_t & {
            require(i < operands.size(), "an instruction lacks an operand", CUDA_ERROR_ILLEGAL_INSTRUCTION);
            return thread.registers[operands[i]];
        };
        const Type type = instruction.type;
        const size_t size = type.bits / 8, lanes = instruction.lanes;
        const auto place = [&](size_t i) {
            return memory(thread, operand(i) + instruction.offset, size * lanes);
        };
        uint64_t inputs[4] = {};
        const auto gather = [&](size_t first) {
            for (size_t i = first; i < operands.size() && i - first < std::size(inputs); ++i) {
                inputs[i - first] = operand(i);
            }
        };

        if (instruction.opcode == op_ld) {
            volatile_loads_ += instruction.is_volatile ? 1 : 0;
            const char *from = place(lanes);
            for (size_t i = 0; i < lanes; ++i) {
                operand(i) = load(from + i * size, type);
            }
        } else if (instruction.opcode == op_st) {
            for (size_t i = 0; i < lanes; ++i) {
                std::memcpy(place(0) + i * size, &operand(1 + i), size);
            }
        } else if (instruction.opcode == op_atom || instruction.opcode == op_red) {
            const size_t address = instruction.opcode == op_atom ? 1 : 0;
            char *const cell = place(address);
            gather(address);
            inputs[0] = load(cell, type);
            const uint64_t result = evaluate(instruction, instruction.combine, inputs);
            std::memcpy(cell, &result, size);
            if (instruction.opcode == op_atom) {
                operand(0) = inputs[0];
            }
        } else if (instruction.opcode == op_clock) {
            ++volatile_loads_;
            operand(0) = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
        } else if (instruction.opcode == op_call) {
            set_conditional_(load(memory(thread, operand(0), 8), {'u', 64}),
                             static_cast<unsigned>(load(memory(thread, operand(1), 4), {'u', 32})));
        } else if (instruction.opcode == op_mov && lanes > 1) {
            const Type lane{'u', static_cast<unsigned>(type.bits / lanes)};
            uint64_t whole = instruction.lanes_first ? operand(lanes) : 0;
            for (size_t i = 0; i < lanes; ++i) {
                if (instruction.lanes_first) {
                    operand(i) = extend(whole >> (i * lane.bits), lane);
                } else {
                    whole |= extend(operand(1 + i), lane) << (i * lane.bits);
                }
            }
            operand(instruction.lanes_first ? lanes : 0) = whole;
        } else {
            gather(1);
            const uint64_t result = evaluate(instruction, instruction.opcode, inputs);
            operand(0) = instruction.opcode == op_mov ? result + instruction.offset : result;
        }
    }

    KernelWork work_;
    const Program &program_;
    std::function<void(uint64_t, unsigned)> set_conditional_;
    std::vector<Thread> threads_;
    std::vector<char> shared_;
    /// Also the number of the block that is running.
    uint64_t blocks_left_;
    /// The thread that is running.
    uint64_t index_;
    bool first_pass_ = true, at_barrier_ = false;
    int volatile_loads_ = 0;
};

} // namespace

Stepper interpret(const KernelWork &work, std::function<void(uint64_t, unsigned)> set_conditional) {
    return Grid(work, std::move(set_conditional));
}

} // namespace cuda_double::ptx
