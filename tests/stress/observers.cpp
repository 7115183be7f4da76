// Calls that look at tasks while they move: queries, counters, descriptions and traces.
#include "features.hpp"
#include "node.hpp"

#include <cstdio>
#include <cstring>

namespace stress {
namespace {

void query_task(Node &node) {
    tutti_task_state state = 0;
    tutti_task_readiness readiness = 0;
    char name[16];
    const bool had_started = node.started > 0, had_ended = node.has_ended();
    OK(tutti_task_get_state(node.task, &state));
    REQUIRE(!had_started || state != TUTTI_TASK_STATE_CREATED);
    REQUIRE(!had_ended || state == TUTTI_TASK_STATE_COMPLETED);
    OK(tutti_task_get_readiness(node.task, &readiness));
    OK(tutti_task_get_name(node.task, name, sizeof name, nullptr));
    REQUIRE(name[0] != 'n' || name == node.name());
    if (state == TUTTI_TASK_STATE_COMPLETED) {
        auto failure = sized<tutti_failure>();
        OK(tutti_task_get_failure(node.task, &failure));
        saw_end(node, failure.status);
    }
    COUNT("queries: of a task");
}

void query_device(const Venue &venue) {
    auto usage = sized<tutti_device_usage>();
    uint64_t allocated = 0;
    OK(tutti_device_get_usage(venue.device, &usage));
    OK(tutti_device_get_memory_used(venue.device, &allocated));
    REQUIRE(usage.memory_bytes <= Venue::BYTES && allocated <= Venue::BYTES);
    REQUIRE(usage.vcus <= Venue::VCUS && usage.copy_engines <= Venue::COPY_ENGINES);
    COUNT("queries: of a device");
}

void query_scheduler(const Site &site) {
    auto counters = sized<tutti_scheduler_counters>();
    uint64_t active = 0;
    tutti_task failures[4];
    size_t count = 0;
    OK(tutti_scheduler_get_counters(site.scheduler, &counters));
    OK(tutti_scheduler_get_num_active_tasks(site.scheduler, &active));
    REQUIRE(active >= 1 && active < 1'000'000);
    OK(tutti_scheduler_get_failures(site.scheduler, failures, std::size(failures), &count));
    for (size_t i = 0; i < std::min(count, std::size(failures)); ++i) {
        REQUIRE(tutti_task_wait(failures[i], 0) != TUTTI_OK);
    }
    COUNT("queries: counters and failures");
}

void describe() {
    char text[2000];
    size_t length = 0;
    OK(tutti_describe_tasks(text, sizeof text, &length));
    REQUIRE(std::strlen(text) <= length);
    COUNT("queries: descriptions of all tasks");
}

} // namespace

void observe(Actor &actor) {
    Round &round = actor.round;
    const uint32_t draw = actor.random.below(32);
    if (draw == 0) {
        describe();
    } else if (draw < 3) {
        query_scheduler(actor.random.among(round.sites));
    } else if (draw < 12) {
        query_device(actor.random.among(round.venues));
    } else if (Node *node = round.pick(actor.random, round.age())) {
        query_task(*node);
    }
}

// A trace may outlast its round.
void use_trace(Actor &actor) {
    static std::atomic<bool> taken{false};
    static bool is_on = false;
    const Turn turn{taken};
    const std::string path = actor.round.machine.folder + "/trace";
    OK(tutti_trace_mark("stress"));
    if (turn && !is_on && actor.random.one_in(2)) {
        auto options = sized<tutti_trace_options>();
        const char **paths[] = {&options.timeline_path, &options.graph_path, &options.summary_path};
        *actor.random.among(paths) = path.c_str();
        options.max_bytes = actor.random.one_in(4) ? 1U << 16U : 1U << 24U;
        OK(tutti_trace_start(&options));
        is_on = true;
    } else if (turn && is_on && actor.random.one_in(8)) {
        OK(tutti_trace_flush());
    } else if (turn && is_on) {
        auto summary = sized<tutti_trace_summary>();
        OK(tutti_trace_stop(&summary));
        REQUIRE(summary.span_ns <= summary.work_ns && std::remove(path.c_str()) == 0);
        is_on = false;
        COUNT("traces");
    }
}

} // namespace stress
