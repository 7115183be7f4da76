//! What a task group is made of. It serves one group after another and is never freed.
//!
//! So a member names its group by an index in its slot, with no count: a group is not closed while it has members.
//! Whoever may come late, such as a nested group, keeps a [key](TaskGroup::key) and checks that.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::OnceLock;

use super::cancel_flag::CancelFlag;
use super::member_count::MemberCount;
use crate::error::{Cause, HostPointer, Result, ensure, error};
use crate::sync::{Arc, AtomicBool, AtomicI32, AtomicPtr, AtomicU64, AtomicUsize, Lock, Ordering::*};
use crate::sys::fork::PerProcess;
use crate::sys::thread::{PerThread, per_thread};
use crate::task::{Task, expect_bytes};
use crate::tuning::{MAX_TASK_GROUPS, SPARE_GROUPS};

/// The fields are atomic because one who comes late may read them at any time.
#[derive(Default)]
pub struct TaskGroup {
    /// Its index, and above that how many groups it has served.
    key: AtomicU64,
    /// The key of the group that it is nested in, or 0.
    pub(super) outer: AtomicU64,
    /// The key of its executor.
    pub(super) executor: AtomicU64,
    /// The address of the `Local` of the thread that made it.
    pub(super) maker: AtomicUsize,
    pub(super) cancelled: CancelFlag,
    /// That of the code that made it, if it is above 0. Members with none get it.
    pub(super) priority: AtomicI32,
    pub(super) keeps_going: AtomicBool,
    /// Its notes may not be empty.
    pub(super) has_notes: AtomicBool,
    /// The pointer by which the host knows it.
    pub handle: OnceLock<HostPointer>,
    next_spare: AtomicPtr<TaskGroup>,
    /// Its key, once the outer group lists that.
    pub(super) listed_as: AtomicU64,
    /// How many members are in a wait for the group itself.
    pub(super) waiting_members: AtomicU64,
    pub(super) count: MemberCount,
    pub(super) notes: Lock<Notes>,
}

/// Why a round of a group did not succeed.
#[derive(Clone)]
pub(super) enum RoundFailure {
    Cancelled,
    Member(Task, Arc<Cause>),
}

/// What a group of plain tasks that succeed does without.
#[derive(Default)]
pub(super) struct Notes {
    pub failure: Option<RoundFailure>,
    /// How many rounds have ended in failure, and that of the last, for a waiter that is slow to wake.
    pub reported: (u64, Option<RoundFailure>),
    /// The members that are not simply in a worker's queue, oldest first. Some may have ended.
    pub listed: VecDeque<Task>,
    /// The keys of the nested groups that have had such members, or have nested ones that did.
    pub nested: Vec<u64>,
    /// The members whose failures have payloads: in this round, and in the one reported last.
    pub with_payloads: [Vec<Task>; 2],
}

const CHUNK: usize = 64;
static CHUNKS: [AtomicPtr<TaskGroup>; MAX_TASK_GROUPS / CHUNK] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
/// Index 0 stands for no group, so the first chunk is left out.
static NEXT_CHUNK: AtomicUsize = AtomicUsize::new(1);
static SHARED_SPARES: PerProcess<Lock<Vec<&'static TaskGroup>>> = PerProcess::new();

impl TaskGroup {
    /// The index is that of a group, though perhaps of one that has been closed.
    #[inline(always)]
    pub fn at(index: u32) -> &'static Self {
        let chunk = CHUNKS[index as usize % MAX_TASK_GROUPS / CHUNK].load(Acquire);
        debug_assert!(!chunk.is_null());
        // SAFETY: the chunk was published before any of its indices, and is never freed.
        unsafe { &*chunk.add(index as usize % CHUNK) }
    }

    /// The state that served the group with this key, if it is not 0.
    #[inline]
    pub(super) fn once_with(key: u64) -> Option<&'static Self> {
        (key != 0).then(|| Self::at(key as u32))
    }

    /// Names this group, and none that its state serves later.
    #[inline(always)]
    pub fn key(&self) -> u64 {
        self.key.load(Acquire)
    }

    #[inline(always)]
    pub fn index(&self) -> u32 {
        (self.key() % MAX_TASK_GROUPS as u64) as u32
    }

    /// One that has served a group of this thread's, if `is_fit`.
    #[inline(always)]
    pub(super) fn take_own_spare<T>(is_fit: impl FnOnce(&Self) -> Option<T>) -> Option<(&'static Self, T)> {
        let spares = Spares::existing()?;
        let group = spares.first.get()?;
        let fit = is_fit(group)?;
        // SAFETY: the pointer is null or that of a state.
        spares.first.set(unsafe { group.next_spare.load(Relaxed).as_ref() });
        spares.len.set(spares.len.get() - 1);
        Some((group, fit))
    }

    #[inline]
    pub(super) fn take_spare() -> Result<&'static Self> {
        Self::take_own_spare(|_| Some(())).map_or_else(Self::take_shared, |(group, ())| Ok(group))
    }

    #[cold]
    fn take_shared() -> Result<&'static Self> {
        let mut shared = SHARED_SPARES.get().lock();
        if let Some(group) = shared.pop() {
            return Ok(group);
        }
        let number = NEXT_CHUNK.load(Relaxed);
        ensure!(
            number < CHUNKS.len(),
            OutOfResources,
            "{} groups exist; destroy some",
            MAX_TASK_GROUPS - CHUNK
        );
        expect_bytes(2 * CHUNK * size_of::<Self>())?;
        shared
            .try_reserve(number * CHUNK)
            .map_err(|_| error!(OutOfResources, "out of memory for a group"))?;
        let new = |index: usize| Self { key: AtomicU64::new(index as u64), ..Self::default() };
        let chunk: &[Self] = Vec::leak((number * CHUNK..).take(CHUNK).map(new).collect());
        CHUNKS[number].store(chunk.as_ptr().cast_mut(), Release);
        NEXT_CHUNK.store(number + 1, Relaxed);
        shared.extend(&chunk[1..]);
        Ok(&chunk[0])
    }

    /// Makes the key stale, and the state a spare.
    pub(super) fn retire(&'static self) {
        self.end_key();
        if self.count.is_watched() {
            self.count.wake_all();
        }
        let spares = Spares::get();
        if spares.len.get() == SPARE_GROUPS { self.share() } else { spares.push(self) }
    }

    /// The same if that takes no lock.
    #[inline(always)]
    pub(super) fn retire_at_once(&'static self) -> bool {
        let spares = Spares::existing().filter(|it| it.len.get() < SPARE_GROUPS && !self.count.is_watched());
        let Some(spares) = spares else { return false };
        self.end_key();
        spares.push(self);
        true
    }

    #[inline(always)]
    fn end_key(&self) {
        self.key.store(self.key.load(Relaxed).wrapping_add(MAX_TASK_GROUPS as u64), Release);
    }

    #[cold]
    fn share(&'static self) {
        SHARED_SPARES.get().lock().push(self);
    }
}

/// One thread's spare states.
#[derive(Default)]
struct Spares {
    first: Cell<Option<&'static TaskGroup>>,
    len: Cell<usize>,
}

per_thread!(Spares, "thread_local_groups"; after_fork = forget);

impl Spares {
    #[inline(always)]
    fn push(&self, group: &'static TaskGroup) {
        let next = self.first.replace(Some(group)).map_or(std::ptr::null(), std::ptr::from_ref);
        group.next_spare.store(next.cast_mut(), Relaxed);
        self.len.set(self.len.get() + 1);
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        while let Some(group) = self.first.get() {
            // SAFETY: as in `take_own_spare`.
            self.first.set(unsafe { group.next_spare.load(Relaxed).as_ref() });
            group.share();
        }
    }
}
