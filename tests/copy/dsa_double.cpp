#include "dsa_double.hpp"

#include "support.hpp"

#include <cerrno>
#include <sys/mman.h>
#include <ucontext.h>

namespace fake {
namespace {

Dsa *current = nullptr;

void handle_traps(void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action{};
    action.sa_sigaction = handler;
    action.sa_flags = handler != nullptr ? SA_SIGINFO : 0;
    sigaction(SIGILL, &action, nullptr);
    sigaction(SIGSEGV, &action, nullptr);
}

void rest() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

} // namespace

Dsa::Dsa(Machine &machine) : machine_(machine), thread_([this] { work(); }) {
    machine.driver = this;
    current = this;
    handle_traps(on_trap);
}

Dsa::~Dsa() {
    stopping_ = true;
    thread_.join();
    handle_traps(nullptr);
    machine_.driver = nullptr;
}

size_t Dsa::accepted(const std::string &queue) {
    const std::lock_guard lock(mutex_);
    return queues_[queue].accepted;
}

void Dsa::wait_until_it_holds(size_t descriptors) {
    for (;; rest()) {
        const std::lock_guard lock(mutex_);
        if (held_.size() >= descriptors) {
            return;
        }
    }
}

bool Dsa::open(const std::string &queue) {
    const auto attribute = [&](const char *name) {
        return machine_.read("/sys/bus/dsa/devices/" + queue + name);
    };
    CHECK_EQ(attribute("/state"), "enabled");
    CHECK_EQ(attribute("/type"), "user");
    const std::string limit = attribute("/max_transfer_size");
    const std::lock_guard lock(mutex_);
    Queue &opened = queues_[queue];
    opened.dedicated = attribute("/mode") == "dedicated";
    opened.size = std::stoul(attribute("/size"));
    opened.max_transfer_size = limit.empty() ? 2048 * MiB : std::stoul(limit);
    errno = open_error;
    return open_error == 0;
}

void *Dsa::map(const std::string &queue, size_t length) {
    CHECK_EQ(length, 4096);
    if (map_error != 0) {
        errno = map_error;
        return MAP_FAILED;
    }
    void *portal = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const std::lock_guard lock(mutex_);
    portals_[reinterpret_cast<size_t>(portal)] = &queues_[queue];
    return portal;
}

ssize_t Dsa::write(const std::string &queue, const void *data, size_t length) {
    CHECK_EQ(length, sizeof(dsa_hw_desc));
    const std::lock_guard lock(mutex_);
    if (write_error == 0 && accept(queues_.at(queue), data)) {
        return static_cast<ssize_t>(length);
    }
    errno = write_error != 0 ? write_error : EAGAIN;
    return -1;
}

void Dsa::on_trap(int, siginfo_t *, void *context) {
    constexpr uint8_t enqcmd = 0xf2, movdir64b = 0x66;
    constexpr uint64_t zero_flag = 0x40;
    constexpr int numbered[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;

    // Both are a prefix, an optional REX byte, 0F 38 F8, and a ModRM byte for "portal, [descriptor]".
    const auto *code = reinterpret_cast<const uint8_t *>(registers[REG_RIP]);
    const uint8_t prefix = *code++;
    const unsigned rex = (*code & 0xf0U) == 0x40 ? *code++ : 0;
    if ((prefix != enqcmd && prefix != movdir64b) || std::memcmp(code, "\x0f\x38\xf8", 3) != 0) {
        // A real fault, which now happens again and ends the process.
        return handle_traps(nullptr);
    }
    const unsigned modrm = code[3];
    const greg_t portal = registers[numbered[(modrm >> 3U & 7U) | (rex & 4U) << 1U]];
    const greg_t descriptor = registers[numbered[(modrm & 7U) | (rex & 1U) << 3U]];
    // Some registers can be a base only with a SIB byte, and some only with a displacement of 0.
    registers[REG_RIP] = reinterpret_cast<greg_t>(code + 4 + ((modrm & 7U) == 4 ? 1 : 0) + (modrm >> 6U));

    const std::lock_guard lock(current->mutex_);
    Queue &queue = *current->portals_.at(portal);
    CHECK_EQ(prefix, queue.dedicated ? movdir64b : enqcmd);
    const bool accepted = current->accept(queue, reinterpret_cast<const void *>(descriptor));
    if (prefix == enqcmd) {
        const auto flags = static_cast<uint64_t>(registers[REG_EFL]);
        registers[REG_EFL] = static_cast<greg_t>(accepted ? flags & ~zero_flag : flags | zero_flag);
    }
}

bool Dsa::accept(Queue &queue, const void *descriptor) {
    dsa_hw_desc given{};
    std::memcpy(&given, descriptor, sizeof given);
    CHECK(given.opcode == DSA_OPCODE_MEMMOVE || given.opcode == DSA_OPCODE_MEMFILL);
    CHECK(given.xfer_size > 0 && given.xfer_size <= queue.max_transfer_size);
    CHECK(given.completion_addr % 32 == 0);
    CHECK(reinterpret_cast<dsa_completion_record *>(given.completion_addr)->status == DSA_COMP_NONE);
    dsa_hw_desc expected{};
    expected.flags = IDXD_OP_FLAG_CRAV | IDXD_OP_FLAG_RCR;
    expected.opcode = given.opcode;
    expected.completion_addr = given.completion_addr;
    expected.src_addr = given.src_addr;
    expected.dst_addr = given.dst_addr;
    expected.xfer_size = given.xfer_size;
    CHECK(std::memcmp(descriptor, reinterpret_cast<const uint8_t *>(&expected), sizeof expected) == 0);

    if (queue.dedicated) {
        CHECK(queue.held < queue.size);
    } else if (refusals > 0) {
        --refusals;
        return false;
    } else if (queue.held == queue.size) {
        return false;
    }
    ++queue.held;
    ++queue.accepted;
    held_.emplace_back(&queue, given);
    return true;
}

void Dsa::work() {
    for (Random random(1); !stopping_;) {
        std::unique_lock lock(mutex_);
        if (paused || held_.empty()) {
            lock.unlock();
            rest();
            continue;
        }
        std::swap(held_[random.below(held_.size())], held_.back());
        const auto [queue, descriptor] = held_.back();
        held_.pop_back();
        lock.unlock();
        carry_out(*queue, descriptor);
    }
}

void Dsa::carry_out(Queue &queue, const dsa_hw_desc &descriptor) {
    const Outcome outcome = decide ? decide(descriptor) : Outcome{};
    const uint32_t bytes = outcome.status == DSA_COMP_SUCCESS ? descriptor.xfer_size : outcome.bytes_done;
    auto *destination = reinterpret_cast<uint8_t *>(descriptor.dst_addr);
    if (descriptor.opcode == DSA_OPCODE_MEMMOVE) {
        std::memcpy(destination, reinterpret_cast<const void *>(descriptor.src_addr), bytes);
    } else {
        model_fill(destination, descriptor.pattern, 8, bytes);
    }
    const std::lock_guard lock(mutex_);
    --queue.held;
    auto *record = reinterpret_cast<dsa_completion_record *>(descriptor.completion_addr);
    record->bytes_completed = outcome.bytes_done;
    __atomic_store_n(reinterpret_cast<uint8_t *>(record), outcome.status, __ATOMIC_RELEASE);
}

} // namespace fake
