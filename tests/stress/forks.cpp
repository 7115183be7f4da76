// Sums that fork and join in every way that there is: nested groups, loops, values and pipelines.
#include "features.hpp"
#include "node.hpp"

#include <tutti/cpp/context.hpp>
#include <tutti/cpp/pipeline.hpp>
#include <tutti/cpp/task_group.hpp>

#include <numeric>

namespace stress {
namespace {

struct Thrown : std::exception {};

/// Adds up the squares below `count`, and visits each number once.
struct Squares {
    Squares(Round &round, tutti_scheduler *scheduler, Random random)
        : round(round), scheduler(scheduler), seed(random.word()), visits(1 + random.below(200)),
          throws_at(random.one_in(round.mishaps / 8) ? random.below(visits.size()) : UINT32_MAX) {}

    uint64_t term(uint32_t i) {
        REQUIRE(++visits[i] == 1);
        Random random{seed + i};
        dawdle(random);
        return i == throws_at ? throw Thrown() : uint64_t{i} * i;
    }

    uint64_t by_loop(Random &random, uint32_t begin, uint32_t end, uint32_t depth) {
        const tutti::LoopOptions options{size_t{random.below(3)} * random.below(8), 0,
                                         random.one_in(4) ? TUTTI_LOOP_DETERMINISTIC : 0};
        COUNT("forks: loops");
        if (random.one_in(2)) {
            const auto piece = [&](uint32_t from, uint32_t to, uint64_t total) {
                return total + sum(from, to, depth);
            };
            return tutti::parallel_reduce(scheduler, begin, end, uint64_t{0}, piece, std::plus(), options);
        }
        std::atomic<uint64_t> total{0};
        const auto tile = [&](tutti::Range rows, tutti::Range columns) {
            total += columns.begin == 0 ? sum(rows.begin, rows.end, depth) : 0;
        };
        if (random.one_in(2)) {
            tutti::parallel_for(scheduler, tutti::Range{begin, end}, tutti::Range{0, 3}, tile,
                                {options.grain});
        } else {
            tutti::parallel_for(scheduler, begin, end,
                                [&](uint32_t from, uint32_t to) { tile({from, to}, {}); }, {options.grain});
        }
        return total;
    }

    uint64_t by_group(Random &random, uint32_t begin, uint32_t end, uint32_t depth) {
        const uint32_t step = 1 + random.below(end - begin), limit = random.below(2) * random.below(5);
        std::atomic<uint64_t> total{0};
        std::vector<tutti::Future<uint64_t>> values;
        const tutti::TaskGroup group(scheduler);
        for (uint32_t from = begin; from < end; from += step) {
            const auto share = [this, from, to = std::min(end, from + step), depth] {
                return sum(from, to, depth);
            };
            if (limit > 0) {
                group.wait_below(limit);
                REQUIRE(group.num_unfinished() < limit);
            }
            if (random.one_in(2)) {
                group.run([&total, share] { total += share(); });
            } else if (values.empty()) {
                values.push_back(group.async(share));
            } else {
                values.push_back(group.async([share, last = values.back()] { return last.get() + share(); },
                                             values.back()));
                COUNT("forks: values passed on");
            }
        }
        group.wait();
        COUNT("forks: groups");
        return total + (values.empty() ? 0 : values.back().get());
    }

    uint64_t by_pipeline(Random &random, uint32_t begin, uint32_t end) {
        using Item = std::pair<uint32_t, uint64_t>;
        const uint32_t most = 1 + random.below(6);
        uint32_t next = begin;
        std::atomic<uint32_t> ended{begin};
        uint64_t total = 0;
        const auto source = [&]() -> std::optional<uint32_t> {
            REQUIRE(next == end || next - ended < most);
            return next < end ? std::optional(next++) : std::nullopt;
        };
        const auto add = [&](const Item &item) {
            total += item.second;
            REQUIRE(item.first == ended++);
        };
        tutti::parallel_pipeline(scheduler, most, source,
                                 tutti::parallel_stage([&](uint32_t i) { return Item{i, term(i)}; }),
                                 tutti::serial_stage(add));
        COUNT("forks: pipelines");
        return total;
    }

    uint64_t sum(uint32_t begin, uint32_t end, uint32_t depth) {
        Random random{seed + uint64_t{begin} * 1000 + depth};
        uint64_t total = 0, other = 0;
        const uint32_t way = random.below(may_spawn ? 8 : 3), middle = (begin + end) / 2;
        if (depth == 0 || end - begin < 2) {
            for (uint32_t i = begin; i < end; ++i) {
                total += term(i);
            }
        } else if (way < 3) {
            total = by_loop(random, begin, end, depth - 1);
        } else if (way < 6) {
            total = by_group(random, begin, end, depth - 1);
        } else if (way == 6) {
            total = by_pipeline(random, begin, end);
        } else {
            tutti::parallel_invoke(
                scheduler, [&] { total = sum(begin, middle, depth - 1); },
                [&] { other = sum(middle, end, depth - 1); });
        }
        return total + other;
    }

    void check(bool may_be_cancelled) {
        const uint64_t count = visits.size();
        try {
            REQUIRE(sum(0, count, 1 + seed % 3) == (count - 1) * count * (2 * count - 1) / 6 &&
                    throws_at >= count);
        } catch (const Thrown &) {
            REQUIRE(throws_at < count);
            COUNT("forks: exceptions passed up");
        } catch (const tutti::Error &error) {
            if (error.status() != TUTTI_CANCELLED || !may_be_cancelled) {
                fail(__FILE__, __LINE__, std::string("a sum threw: ") + error.what());
            }
        }
    }

    Round &round;
    tutti::SchedulerRef scheduler;
    const uint64_t seed;
    std::vector<std::atomic<uint32_t>> visits;
    const uint32_t throws_at;
    /// Otherwise it only uses loops, which need no other thread.
    bool may_spawn = true;
};

int32_t add_squares(void *arg, tutti_context *) {
    Node &node = *static_cast<Node *>(arg);
    ++node.started;
    Squares(node.round, node.site->scheduler, node.random).check(false);
    ++node.returned;
    return 0;
}

} // namespace

void fork_and_join(Actor &actor) {
    Round &round = actor.round;
    if (actor.random.one_in(2)) {
        const Site &site = actor.random.among(round.sites);
        Squares squares(round, site.scheduler, actor.random.fork());
        squares.may_spawn = actor.may_wait && site.has_own_workers;
        squares.check(!actor.may_wait && round.may_cancel_forks);
    } else {
        spawn_on_own_workers(actor, add_squares);
    }
}

} // namespace stress
