// Everyday parallel code: a loop sieves for primes, a scan and a loop collect them, a group searches them for
// a gap, and a pipeline prints a table in order.
#include <tutti/tutti.hpp>

#include <atomic>
#include <cstdio>
#include <string>
#include <vector>

namespace {

constexpr size_t limit = 2'000'000;
constexpr size_t primes_below_limit = 148'933;

std::vector<size_t> find_primes(tutti::SchedulerRef scheduler) {
    std::vector<uint32_t> is_prime(limit, 1);
    is_prime[0] = is_prime[1] = 0;
    const auto sieve = [&](size_t begin, size_t end) {
        for (size_t factor = 2; factor * factor < end; ++factor) {
            for (size_t n = std::max(factor, (begin + factor - 1) / factor) * factor; n < end; n += factor) {
                is_prime[n] = 0;
            }
        }
    };
    // Each piece goes over all factors, so it should not be tiny.
    tutti::parallel_for(scheduler, 0, limit, sieve, {16'384});

    std::vector<uint32_t> ranks(limit);
    std::vector<size_t> primes(
        tutti::parallel_scan(scheduler, is_prime.begin(), is_prime.end(), ranks.begin(), 0U, std::plus()));
    tutti::parallel_for(scheduler, 0, limit, [&](size_t n) {
        if (is_prime[n] != 0) {
            primes[ranks[n] - 1] = n;
        }
    });
    return primes;
}

/// Some prime that is followed by a gap this wide, or 0. The first member to find one cancels the others.
size_t find_gap(tutti::SchedulerRef scheduler, const std::vector<size_t> &primes, size_t width) {
    constexpr size_t part = 4096;
    std::atomic<size_t> found{0};
    const tutti::TaskGroup group(scheduler);
    for (size_t start = 1; start < primes.size(); start += part) {
        group.run([&, start] {
            for (size_t i = start; i < std::min(start + part, primes.size()); ++i) {
                if (primes[i] - primes[i - 1] == width) {
                    found = primes[i - 1];
                    group.cancel();
                }
            }
        });
    }
    group.join();
    return found;
}

} // namespace

int main() try {
    const tutti::Scheduler scheduler;
    const std::vector<size_t> primes = find_primes(scheduler);
    const auto inverse = [&](size_t i) { return 1.0 / static_cast<double>(primes[i]); };
    const double sum = tutti::parallel_reduce(scheduler, 0, primes.size(), 0.0, inverse, std::plus(),
                                              tutti::deterministic());
    std::printf("%zu primes below %zu, whose inverses add up to %.17g\n", primes.size(), limit, sum);

    size_t width = 100;
    const auto next_width = [&] { return width < 140 ? std::optional(width += 8) : std::nullopt; };
    const auto describe = [&](size_t wanted) {
        const size_t prime = find_gap(scheduler, primes, wanted);
        return "a gap of " + std::to_string(wanted) +
               (prime != 0 ? " follows " + std::to_string(prime) : ": none");
    };
    tutti::parallel_pipeline(scheduler, 4, next_width, tutti::parallel_stage(describe),
                             tutti::serial_stage([](const std::string &line) { std::puts(line.c_str()); }));
    return primes.size() == primes_below_limit ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
