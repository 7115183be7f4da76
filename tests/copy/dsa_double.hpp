// A DSA device at the level of descriptors, with the layouts of the kernel's own header.
//
// Its portals are pages that cannot be written, so ENQCMD and MOVDIR64B trap, on processors that have them
// and on those that do not, and a signal handler takes the descriptor. A thread carries descriptors out
// later and in a random order. Anything that the real device would refuse or lose fails the test.
#pragma once

#include "machine.hpp"

#include <atomic>
#include <csignal>
#include <functional>
#include <linux/idxd.h>
#include <thread>

namespace fake {

class Dsa final : Driver {
public:
    /// What to write to the completion record. After a page fault, only `bytes_done` are moved.
    struct Outcome {
        uint8_t status = DSA_COMP_SUCCESS;
        uint32_t bytes_done = 0;
    };

    explicit Dsa(Machine &machine);
    ~Dsa() override;

    /// How many descriptors a queue has taken.
    [[nodiscard]] size_t accepted(const std::string &queue);
    void wait_until_it_holds(size_t descriptors);

    /// Set it before submitting. The default is success.
    std::function<Outcome(const dsa_hw_desc &)> decide;
    std::atomic<bool> paused{false};
    /// Shared queues are full for this many submissions.
    std::atomic<size_t> refusals{0};
    /// If not 0, the errno that these calls fail with.
    int open_error = 0, map_error = 0, write_error = 0;

private:
    struct Queue {
        bool dedicated = false;
        size_t size = 0, max_transfer_size = 0, held = 0, accepted = 0;
    };

    bool open(const std::string &queue) override;
    void *map(const std::string &queue, size_t length) override;
    ssize_t write(const std::string &queue, const void *data, size_t length) override;

    static void on_trap(int signal, siginfo_t *, void *context);
    bool accept(Queue &queue, const void *descriptor);
    void work();
    void carry_out(Queue &queue, const dsa_hw_desc &descriptor);

    Machine &machine_;
    std::mutex mutex_;
    std::map<std::string, Queue> queues_;
    std::map<size_t, Queue *> portals_;
    std::vector<std::pair<Queue *, dsa_hw_desc>> held_;
    std::atomic<bool> stopping_{false};
    std::thread thread_;
};

} // namespace fake
