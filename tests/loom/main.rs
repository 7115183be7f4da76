//! Checks the lock-free protocols in every interleaving, and under every reordering that loom models.
//!
//! The modules under test are the library's own source files. Only `sync` differs.

mod cancel;
mod counts;
mod fences;
mod groups;
mod lane;
mod lazy;
mod queues;
mod retire;
mod room;
mod rounds;
mod sleep;
mod slots;
mod stopping;
mod streams;
mod sync;
mod trace;

#[expect(dead_code, reason = "the models use only the parts that race")]
#[path = "../../src"]
mod real {
    #[path = "executor/activity.rs"]
    pub mod activity;
    #[path = "group/cancel_flag.rs"]
    pub mod cancel_flag;
    #[path = "executor/queue/counts.rs"]
    pub mod counts;
    #[path = "executor/queue/deque.rs"]
    pub mod deque;
    #[path = "task/gate.rs"]
    pub mod gate;
    #[path = "executor/idle.rs"]
    pub mod idle;
    #[path = "command/cpu/lane.rs"]
    pub mod lane;
    #[path = "executor/queue/lazy.rs"]
    pub mod lazy;
    #[path = "trace/length.rs"]
    pub mod length;
    #[path = "task/links.rs"]
    pub mod links;
    #[path = "group/member_count.rs"]
    pub mod member_count;
    #[path = "group/partition.rs"]
    pub mod partition;
    #[path = "device/cpu/pieces.rs"]
    pub mod pieces;
    #[path = "device/cpu/progress.rs"]
    pub mod progress;
    #[path = "device/retire.rs"]
    pub mod retire;
    #[path = "device/room.rs"]
    pub mod room;
    #[path = "graph/rounds.rs"]
    pub mod rounds;
    #[path = "sync/wakers.rs"]
    pub mod wakers;

    pub use crate::retire::Mark;
}

// What those files import from the rest of the library.
use real::lane as command;
use retire::sys;

/// Runs `model` in every interleaving with at most this many preemptions.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        fences::prepare();
        model();
    });
}

/// Starts a thread that shares `state`.
fn spawn<S: 'static, T: 'static>(
    state: &sync::Arc<S>,
    run: impl FnOnce(&S) -> T + 'static,
) -> loom::thread::JoinHandle<T> {
    let state = state.clone();
    loom::thread::spawn(move || run(&state))
}
