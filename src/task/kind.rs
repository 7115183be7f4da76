//! A task's scheduler, and the ways in which it is not plain, in one word of its slot.

use super::links::Milestone;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub(super) u32);

impl Kind {
    const EXECUTOR: u32 = 0xffff;
    /// It has a drop function.
    pub const DROPS: u32 = 1 << 16;
    /// Its record has a say in its end.
    pub const RECORDED: u32 = 1 << 17;
    /// Its priority is not 0.
    pub const RANKED: u32 = 1 << 18;
    /// It goes to a host worker.
    pub const HOSTED: u32 = 1 << 19;
    /// It has nothing to run.
    pub const JOIN: u32 = 1 << 20;
    /// Not a task but more edges for one, whose slot index is in `arg`.
    pub const RELAY: u32 = 1 << 21;
    /// It has arrays or a placement in its slot's extension.
    pub const EXTENDED: u32 = 1 << 22;
    /// It needs devices or their data, so the planner decides whether it may start.
    pub const PLANNED: u32 = 1 << 23;
    /// It is told of its dependencies' milestones, and the planner launches it.
    pub const LISTENS: u32 = 1 << 24;
    /// It may start once its dependencies are [released](Milestone::Released).
    pub const RUNS_AHEAD: u32 = 1 << 25;
    /// It sees to the waiting for their work itself, so the host's release is as good as their end.
    pub const TRUSTS_HOST: u32 = 1 << 26;
    /// It has run ahead, so after its body the planner decides when it ends.
    pub const LINGERS: u32 = 1 << 27;
    /// A data task.
    pub const TRANSFER: u32 = 1 << 28;
    /// The relay by which a task waits for one of its own data tasks.
    pub const AWAITS_MOVE: u32 = 1 << 29;
    /// It is a member of the group that its slot names.
    pub const GROUPED: u32 = 1 << 30;
    /// Its runs go to the trace.
    pub const TRACED: u32 = 1 << 31;

    /// Executor 0 is none.
    #[inline]
    pub const fn new(executor: u16, flags: u32) -> Self {
        Self(executor as u32 | flags)
    }

    #[inline]
    pub fn executor(self) -> u16 {
        (self.0 & Self::EXECUTOR) as u16
    }

    #[inline]
    pub fn flags(self) -> u32 {
        self.0 & !Self::EXECUTOR
    }

    #[inline]
    pub fn has(self, any_of: u32) -> bool {
        self.0 & any_of != 0
    }

    #[inline]
    pub fn with(self, flags: u32) -> Self {
        Self(self.0 | flags)
    }

    #[inline]
    pub fn without(self, flags: u32) -> Self {
        Self(self.0 & !flags)
    }

    /// Whether a ready task needs nothing but a place in any of the executor's own queues.
    #[inline(always)]
    pub fn is_for_any_worker_of(self, executor: u16) -> bool {
        const SPECIAL: u32 = Kind::RELAY | Kind::JOIN | Kind::HOSTED | Kind::RANKED;
        self.0 & (SPECIAL | Self::EXECUTOR) == u32::from(executor)
    }

    /// Whether a task is of this executor, and its success needs neither its record nor the planner's word.
    #[inline(always)]
    pub fn ends_simply_in(self, executor: u16) -> bool {
        self.0 & (Self::RECORDED | Self::HOSTED | Self::LINGERS | Self::EXECUTOR) == u32::from(executor)
    }

    /// The kind of this task's relays.
    pub(super) fn relay(self) -> Self {
        Self(
            self.0 & (Self::LISTENS | Self::RUNS_AHEAD | Self::TRUSTS_HOST | Self::AWAITS_MOVE) | Self::RELAY,
        )
    }

    /// What a dependency's milestone counts for with this task.
    #[inline(always)]
    pub fn sees(self, reached: Milestone) -> Milestone {
        match reached {
            Milestone::Released if !self.has(Self::RUNS_AHEAD) => Milestone::Reserved,
            Milestone::ReleasedByHost if self.has(Self::TRUSTS_HOST) => Milestone::Ended,
            Milestone::ReleasedByHost => Milestone::Reserved,
            reached => reached,
        }
    }
}
