// Schedulers, and waits for all of one's tasks.
#include "features.hpp"
#include "node.hpp"

namespace stress {

void add_site(Round &round, uint32_t workers) {
    Site &site = round.sites.emplace_back();
    // The first is where tasks go that must not need a host worker.
    site.has_own_workers = round.sites.size() == 1 || !round.random.one_in(3);
    auto options = sized<tutti_scheduler_options>();
    options.num_workers = workers;
    options.flags = site.has_own_workers ? 0 : TUTTI_SCHEDULER_HOST_WORKERS_ONLY;
    options.max_spare_threads = round.has_few_spares ? 2 : 0;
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
    round.disposals.push_back({true, [&site, lets_go_first = round.random.one_in(4)] {
                                   if (lets_go_first) {
                                       OK(tutti_scheduler_decrease_num_active_tasks(site.scheduler));
                                   }
                                   OK(tutti_scheduler_destroy(site.scheduler));
                                   REQUIRE(site.stops == 1);
                               }});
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
