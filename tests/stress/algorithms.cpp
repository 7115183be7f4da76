// Parallel scans and sorts, against the standard library's, in tasks and on the round's threads.
#include "features.hpp"
#include "node.hpp"

#include <tutti/cpp/loops.hpp>
#include <tutti/cpp/sort.hpp>

#include <algorithm>
#include <numeric>

namespace stress {
namespace {

struct Incomparable : std::exception {};

Words some_words(Random &random, size_t count, uint32_t limit) {
    Words words(count);
    std::generate(words.begin(), words.end(), [&] { return random.below(limit); });
    return words;
}

/// Composes two maps `x * high half + low half`. That is associative, but does not commute.
uint32_t compose(uint32_t first, uint32_t second) {
    const uint32_t factor = second >> 16U | 1U;
    return (first >> 16U | 1U) * factor << 16U | ((first * factor + second) & 0xffffU);
}

void check_scan(tutti::SchedulerRef scheduler, Random &random) {
    constexpr uint32_t IDENTITY = 1U << 16U;
    Words words = some_words(random, random.below(1500), UINT32_MAX), expected = words, apart = words;
    std::inclusive_scan(words.begin(), words.end(), expected.begin(), compose, IDENTITY);
    Words &found = random.one_in(2) ? words : apart;
    const tutti::LoopOptions options{random.below(20), 0, random.one_in(3) ? TUTTI_LOOP_DETERMINISTIC : 0};
    const uint32_t total = tutti::parallel_scan(scheduler, words.begin(), words.end(), found.begin(),
                                                IDENTITY, compose, options);
    REQUIRE(found == expected && total == (expected.empty() ? IDENTITY : expected.back()));
    COUNT("algorithms: scans");
}

void check_sort(const Round &round, tutti::SchedulerRef scheduler, Random &random) {
    // Only parts of over a thousand elements become tasks.
    const size_t count = random.one_in(2) ? random.below(100) : 2100 + random.below(3000);
    Words words = some_words(random, count, random.one_in(4) ? 10 : UINT32_MAX), expected = words;
    std::sort(expected.begin(), expected.end());
    const uint64_t throws_at = random.one_in(round.mishaps / 8) ? random.below(count * 12 + 1) : UINT64_MAX;
    std::atomic<uint64_t> comparisons{0};
    try {
        tutti::parallel_sort(scheduler, words.begin(), words.end(), [&](uint32_t one, uint32_t other) {
            return comparisons++ == throws_at ? throw Incomparable() : one < other;
        });
        REQUIRE(words == expected && comparisons <= throws_at);
        COUNT("algorithms: sorts");
    } catch (const Incomparable &) {
        COUNT("algorithms: sorts whose comparison threw");
    }
}

void check_algorithm(const Round &round, const Site &site, Random &random) {
    const tutti::SchedulerRef scheduler(site.scheduler);
    random.one_in(3) ? check_sort(round, scheduler, random) : check_scan(scheduler, random);
}

int32_t call_algorithm(void *arg, tutti_context *) {
    Node &node = *static_cast<Node *>(arg);
    ++node.started;
    check_algorithm(node.round, *node.site, node.random);
    ++node.returned;
    return 0;
}

} // namespace

void scan_or_sort(Actor &actor) {
    Round &round = actor.round;
    if (actor.may_wait && actor.random.one_in(2)) {
        const Site &site = actor.random.among(round.sites);
        check_algorithm(round, site.has_own_workers ? site : round.sites[0], actor.random);
    } else {
        spawn_on_own_workers(actor, call_algorithm);
    }
}

} // namespace stress
