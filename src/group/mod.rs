//! Tasks that are waited for together, and loops.

#[forbid(unsafe_code)]
mod barrier;
#[forbid(unsafe_code)]
mod cancel;
#[forbid(unsafe_code)]
mod cancel_flag;
#[forbid(unsafe_code)]
mod loops;
#[forbid(unsafe_code)]
mod member_count;
#[forbid(unsafe_code)]
mod partition;
mod reduce;
#[forbid(unsafe_code)]
mod space;
mod state;
#[forbid(unsafe_code)]
mod task_group;
mod team;
#[forbid(unsafe_code)]
mod unfinished;

pub use self::barrier::Barrier;
pub use self::loops::{for_each, for_each_tile};
pub use self::reduce::{Reduction, reduce};
pub use self::space::Space;
pub use self::state::TaskGroup;
pub use self::task_group::GroupOptions;
use crate::error::Cause;
use crate::executor::{Groups, Local};
use crate::sync::Arc;
use crate::task::Task;
use crate::tsan::Key;

pub struct Hooks;

impl Groups for Hooks {
    #[inline(always)]
    fn is_cancelled(&self, group: u32) -> bool {
        TaskGroup::at(group).is_cancelled()
    }

    fn waiting(&self, group: u32, task: Task) {
        TaskGroup::at(group).list(task);
    }

    fn ending(&self, group: u32, task: Task, cause: Option<&Arc<Cause>>) {
        let group = TaskGroup::at(group);
        cause.inspect(|cause| group.note_failure(task, cause));
        Key::of(group).release();
    }

    #[inline(always)]
    fn count_ended(&self, group: u32, local: &Local) -> bool {
        let group = TaskGroup::at(group);
        group.count.count_ended(group.is_made_by(local))
    }

    fn wake(&self, group: u32) {
        TaskGroup::at(group).count.wake();
    }
}
