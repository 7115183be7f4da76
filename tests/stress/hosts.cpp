// Host workers: threads that pull tasks, or a launch callback that runs them at once or has them run.
#include "features.hpp"
#include "node.hpp"

namespace stress {

/// A host worker, and the thread that stands behind it.
struct Helper {
    explicit Helper(Random random) : thread(random) {}

    tutti_worker *worker = nullptr;
    Chores thread;
};

struct Hosts {
    Round &round;
    std::deque<Helper> helpers;
    std::atomic<uint64_t> launches{0};
};

namespace {

void serve(tutti_worker *worker) {
    tutti_task task = 0;
    void *host_task = nullptr;
    OK(tutti_worker_get_task(worker, &task, &host_task));
    auto transfer = sized<tutti_transfer>();
    OK(tutti_task_get_transfer(task, &transfer));
    if (host_task == nullptr || transfer.is_data_task != 0) {
        OK(tutti_worker_run_task(worker));
        COUNT("host workers: bodies run");
        return;
    }
    Node &node = *static_cast<Node *>(host_task);
    REQUIRE(node.task == task);
    std::vector<tutti_task> next;
    const int32_t code = run_body(node, nullptr, next);
    if (code == 0 && node.returned < node.bodies) {
        OK(tutti_worker_continue_after(worker, next.data(), next.size()));
    } else {
        if (code == 0 && !node.is_deferred && node.uses.empty() && node.random.one_in(2)) {
            node.presynced = true;
            OK(tutti_worker_task_presync(worker));
            COUNT("host workers: clean-ups in two halves");
        }
        OK(tutti_worker_task_cleanup(worker, code, nullptr));
    }
    COUNT("host workers: host tasks run");
}

void launch(void *site, void *, void *own) {
    Hosts &hosts = *static_cast<Site *>(site)->hosts;
    Helper &helper = *static_cast<Helper *>(own);
    Random random{hosts.round.seed + hosts.launches++};
    if (random.one_in(2)) {
        ++launch_depth;
        serve(helper.worker);
        --launch_depth;
        COUNT("host workers: launches run in the callback");
    } else {
        helper.thread.add([&helper] { serve(helper.worker); });
        COUNT("host workers: launches run elsewhere");
    }
}

void enlist(const Site &site, Helper &helper) {
    OK(tutti_worker_create(site.scheduler, &helper, &helper.worker));
    OK(tutti_worker_enqueue(helper.worker));
}

/// Serves until the scheduler stops. At an abrupt end it may walk away before that.
void pull(Round &round, const Site &site, Helper &helper, Random random) {
    tutti_worker *&worker = helper.worker;
    const bool walks_away = round.is_abrupt && random.one_in(3);
    while (!(walks_away && round.disposing)) {
        const uint64_t timeout = walks_away || random.one_in(4) ? random.below(2'000'000) : TUTTI_FOREVER;
        const tutti_status status =
            EXPECT(tutti_worker_wait(worker, timeout), TUTTI_OK, TUTTI_TIMEOUT, TUTTI_CANCELLED);
        if (status == TUTTI_CANCELLED) {
            break;
        }
        if (status == TUTTI_OK && random.one_in(16)) {
            // A task that it has been assigned must go to another worker.
            if (const Visit visit{round}) {
                OK(tutti_worker_destroy(worker));
                enlist(site, helper);
                COUNT("host workers: replaced");
                continue;
            }
        }
        if (status == TUTTI_OK) {
            serve(worker);
        }
    }
    OK(tutti_worker_destroy(worker));
}

} // namespace

void add_hosts(Round &round, Site &site) {
    site.hosts = std::shared_ptr<Hosts>(new Hosts{round, {}});
    Hosts &hosts = *site.hosts;
    const bool pulls = round.random.one_in(2);
    site.has_launch_callback = !pulls;
    OK(tutti_scheduler_set_launch_callback(site.scheduler, pulls ? nullptr : launch));
    for (uint32_t count = 1 + round.random.below(3); count > 0; --count) {
        Helper &helper = hosts.helpers.emplace_back(round.random.fork());
        enlist(site, helper);
        if (pulls) {
            helper.thread.add([&, random = round.random.fork()] { pull(round, site, helper, random); });
        }
        round.epilogue.emplace_back([&helper, pulls] {
            helper.thread.finish();
            if (!pulls) {
                OK(tutti_worker_destroy(helper.worker));
            }
        });
    }
}

} // namespace stress
