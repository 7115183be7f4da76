// What each feature adds to a round: its objects, and the steps that an actor can take.
#pragma once

#include "round.hpp"

namespace stress {

void add_venues(Round &round);
void add_site(Round &round, uint32_t workers);
void add_hosts(Round &round, Site &site);
void add_kernels(Round &round);
void add_bank(Round &round);
void add_lanes(Round &round);
void add_parla(Round &round);
void add_teams(Round &round);

/// These two spawn a member of `team`, unless that is null.
void spawn_any(Actor &actor, Team *team);
void spawn_with_arrays(Actor &actor, Team *team);
void use_group(Actor &actor);
void fork_and_join(Actor &actor);
void scan_or_sort(Actor &actor);
void use_graph(Actor &actor);
void spawn_later(Actor &actor);
void spawn_in_space(Actor &actor);
void spawn_poll(Actor &actor);
void spawn_burst(Actor &actor);
void submit_copy(Actor &actor);
void cancel_task(Actor &actor);
void wait_for_tasks(Actor &actor);
void wait_for_scheduler(Actor &actor);
void acquire_array(Actor &actor);
void move_array(Actor &actor);
void update_in_any_order(Actor &actor);
void use_stream(Actor &actor);
void use_parla(Actor &actor);
void make_cycle(Actor &actor);
void observe(Actor &actor);
void use_trace(Actor &actor);
void lower_kernels(Actor &actor);
void upset_gpu(Actor &actor);

} // namespace stress
