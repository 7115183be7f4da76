// Schedulers, their threads and their ends, and waits for all of one's tasks.
#include "features.hpp"
#include "node.hpp"

namespace stress {
namespace {

/// What this thread's start hook was given.
thread_local const Site *hooked_site = nullptr;
thread_local uint32_t hooked_index = 0;

void start_thread(void *arg, uint32_t index) {
    Site &site = *static_cast<Site *>(arg);
    REQUIRE(hooked_site == nullptr && site.thread_drops == 0);
    hooked_site = &site;
    hooked_index = index;
    ++site.threads;
    COUNT("schedulers: start hooks");
}

void end_thread(void *arg, uint32_t index) {
    Site &site = *static_cast<Site *>(arg);
    REQUIRE(hooked_site == &site && hooked_index == index);
    hooked_site = nullptr;
    --site.threads;
    COUNT("schedulers: end hooks");
}

void drop_threads(void *arg) {
    Site &site = *static_cast<Site *>(arg);
    REQUIRE(site.threads == 0);
    REQUIRE(++site.thread_drops == 1);
}

int32_t destroy_own_scheduler(void *scheduler, tutti_context *) {
    EXPECT(tutti_scheduler_destroy(static_cast<tutti_scheduler *>(scheduler)), TUTTI_INVALID_STATE);
    OK(tutti_scheduler_destroy_later(static_cast<tutti_scheduler *>(scheduler)));
    COUNT("schedulers: destroyed later, by a task of their own");
    return 0;
}

void destroy_site(Site &site, Random random) {
    const bool lets_go_first = random.one_in(4);
    if (lets_go_first) {
        OK(tutti_scheduler_decrease_num_active_tasks(site.scheduler));
    }
    if (random.one_in(2)) {
        OK(tutti_scheduler_destroy(site.scheduler));
        REQUIRE(site.stops == 1 && site.thread_drops == 1);
        return;
    }
    if (!lets_go_first && site.has_own_workers && random.one_in(2)) {
        OK(tutti_spawn(site.scheduler, destroy_own_scheduler, site.scheduler, nullptr, 0, nullptr, nullptr));
    } else {
        OK(tutti_scheduler_destroy_later(site.scheduler));
        COUNT("schedulers: destroyed later");
    }
    until([&] { return site.thread_drops == 1; });
    REQUIRE(site.stops == 1);
}

} // namespace

void check_thread(const Site &site) {
    uint32_t index = 0, workers = 0;
    OK(tutti_scheduler_get_worker_index(site.scheduler, &index));
    OK(tutti_scheduler_get_num_workers(site.scheduler, &workers));
    if (index < workers || hooked_site == &site) {
        REQUIRE(hooked_site == &site && hooked_index == index);
    }
}

void add_site(Round &round, uint32_t workers) {
    Site &site = round.sites.emplace_back();
    // The first is where tasks go that must not need a host worker.
    site.has_own_workers = round.sites.size() == 1 || !round.random.one_in(3);
    auto options = sized<tutti_scheduler_options>();
    options.num_workers = workers;
    options.flags = site.has_own_workers ? 0 : TUTTI_SCHEDULER_HOST_WORKERS_ONLY;
    options.max_spare_threads = round.has_few_spares ? 2 : 0;
    options.on_thread_start = start_thread;
    options.on_thread_end = end_thread;
    options.thread_arg = &site;
    options.thread_drop = drop_threads;
    OK(tutti_scheduler_create(&options, &site.scheduler));
    OK(tutti_scheduler_set_host(site.scheduler, &site));
    OK(tutti_scheduler_set_stop_callback(site.scheduler,
                                         [](void *own) { ++static_cast<Site *>(own)->stops; }));
    for (const Venue &venue : round.venues) {
        OK(tutti_scheduler_add_device(site.scheduler, venue.device));
    }
    auto copying = sized<tutti_copy_engine_options>();
    copying.offload_size = round.random.below(2);
    OK(tutti_copy_engine_create(site.scheduler, &copying, &site.engine));
    if (!site.has_own_workers || !round.random.one_in(3)) {
        add_hosts(round, site);
    }

    round.disposals.push_back({false, [&site] { OK(tutti_copy_engine_destroy(site.engine)); }});
    round.disposals.push_back({true, [&site, random = round.random.fork()] { destroy_site(site, random); }});
}

void wait_for_scheduler(Actor &actor) {
    if (!actor.may_wait) {
        return;
    }
    Round &round = actor.round;
    const Site &site = actor.random.among(round.sites);
    Nodes spawned;
    for (uint32_t i = 0, age = round.age(); i < age; ++i) {
        Node *node = round.published[i];
        if (node->site == &site && node->started > 0) {
            spawned.push_back(node);
        }
    }
    EXPECT(tutti_scheduler_wait(site.scheduler, TUTTI_FOREVER), TUTTI_OK, TUTTI_TASK_FAILED,
           TUTTI_DEPENDENCY_FAILED, TUTTI_CANCELLED, TUTTI_DEADLOCK);
    for (Node *node : spawned) {
        saw_end(*node, tutti_task_wait(node->task, 0));
    }
    if (actor.random.one_in(2)) {
        OK(tutti_scheduler_clear_failures(site.scheduler));
    }
    COUNT("waits: for a scheduler");
}

} // namespace stress
