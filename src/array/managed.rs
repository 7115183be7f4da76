//! What a managed array and its slices share: the host's bytes, and under one lock their order and their copies.
//!
//! Every task and pending copy that uses the array holds a reference to this, so it lasts until the last has ended.

use std::collections::BTreeMap;
use std::fmt;

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::copies::Copies;
use super::layout::{Layout, Span};
use super::mode::Mode;
use super::operator::Operator;
use super::order::Order;
use super::ranges::Ranges;
use super::reduction::{CopyPool, Reduction, Reductions};
use super::unordered::Unordered;
use crate::device::{Device, HostRange, Memory, Pinning};
use crate::error::{Error, Result, ensure, error};
use crate::executor;
use crate::sync::{Arc, Lock, MutexGuard, SpareRefs};
use crate::sys::fork::PerProcess;
use crate::task::Task;

/// The memory that arrays have: for each start, its end and the array's label.
static CLAIMED: PerProcess<Lock<BTreeMap<usize, (usize, String)>>> = PerProcess::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The memory is the host's, and has the first contents and the last.
    Registered,
    /// The same for memory of a device, which starts at this address.
    Adopted(usize),
    Allocated,
    /// It has one element in its order, and no memory.
    Token,
}

pub struct Options {
    /// What messages call it. If empty, it is known by its address.
    pub label: String,
    pub origin: Origin,
    pub pinning: Pinning,
    pub is_read_only: bool,
    /// Its memory is part of another array's, or nobody else can know it.
    pub is_internal: bool,
}

impl Options {
    pub fn named(name: &[u8], pinning: Pinning, is_read_only: bool) -> Self {
        let label = match name {
            [] => String::new(),
            name => format!("array '{}'", String::from_utf8_lossy(name)),
        };
        Self { label, origin: Origin::Registered, pinning, is_read_only, is_internal: false }
    }

    /// For an array that the library makes of memory that has its contents.
    pub(super) fn within(label: String) -> Self {
        Self { label, is_internal: true, ..Self::named(&[], Pinning::Never, false) }
    }
}

/// It is dropped with no lock held.
pub struct Managed {
    pub(super) address: usize,
    pub(super) layout: Arc<Layout>,
    pub(super) host: Arc<Memory>,
    pub(super) range: HostRange,
    pub(super) origin: Origin,
    /// The start of its entry among the memory that arrays have.
    claim: Option<usize>,
    label: String,
    /// Taken after a task's lock, and before a device's. Several are taken in the order of their addresses.
    pub(super) state: CachePadded<Lock<State>>,
}

pub struct State {
    pub(super) order: Order,
    pub(super) spare_refs: SpareRefs<Managed>,
    /// A placed task has used it, so the host's bytes may be stale.
    pub(super) is_placed: bool,
    /// The modes below this need nothing but the order.
    pub(super) usual_modes: u8,
    is_read_only: bool,
    is_unregistered: bool,
    layout: Arc<Layout>,
    copies: Option<Box<Copies>>,
    cold: Option<Box<ColdFields>>,
    /// By their span's start and end.
    pub(super) holds: BTreeMap<(u64, u64), SmallVec<[Hold; 1]>>,
}

/// What most arrays do without.
#[derive(Default)]
pub(super) struct ColdFields {
    unordered: Option<Unordered>,
    /// The last in line among the tasks that commute.
    turns: Option<Ranges<Option<Task>>>,
    reductions: Reductions<Managed>,
    pub operator: Option<Arc<Operator>>,
    /// By the length of the span, which settles its extents.
    pub scratch: FxHashMap<u64, Arc<CopyPool<Managed>>>,
    /// Why its memory lacked good data when it was unregistered.
    pub loss: Option<String>,
    /// It is being destroyed, and the tasks in its order that have not ended are done with it.
    pub is_deserted: bool,
}

/// Bytes that the host has acquired.
pub(super) struct Hold {
    pub mode: Mode,
    /// A task of no scheduler, which stands for the host in the order.
    pub token: Task,
    pub thread: usize,
}

impl State {
    #[inline(always)]
    pub(super) fn copies(&mut self) -> &mut Copies {
        self.copies.get_or_insert_with(|| new_copies(&self.layout))
    }

    pub(super) fn cold(&mut self) -> &mut ColdFields {
        self.cold.get_or_insert_default()
    }

    fn find_usual_modes(&mut self) {
        let has_others =
            self.cold.as_ref().is_some_and(|cold| cold.unordered.is_some() || !cold.reductions.is_empty());
        self.usual_modes = match (self.is_unregistered || has_others, self.is_read_only) {
            (true, _) => 0,
            (false, true) => Mode::In as u8 + 1,
            (false, false) => Mode::BASIC,
        };
    }

    pub(super) fn is_unregistered(&self) -> bool {
        self.is_unregistered
    }

    pub(super) fn is_deserted(&self) -> bool {
        self.cold.as_ref().is_some_and(|cold| cold.is_deserted)
    }

    pub(super) fn unregister(&mut self) {
        (self.is_unregistered, self.usual_modes) = (true, 0);
    }

    pub(super) fn unordered(&mut self) -> &mut Unordered {
        self.usual_modes = 0;
        self.cold.get_or_insert_default().unordered.get_or_insert_with(|| Unordered::new(&self.layout))
    }

    /// Makes the order have all that a use of `span` must wait for, but for the members of reductions.
    pub(super) fn close_unordered(&mut self, span: Span, mode: Mode, array: &Managed) -> Result<()> {
        let Some(ColdFields { unordered: slot, .. }) = self.cold.as_deref_mut() else { return Ok(()) };
        slot.as_mut().map_or(Ok(()), |unordered| unordered.close(&mut self.order, span, mode, array))?;
        if slot.take_if(|unordered| mode.is_basic() && unordered.has_become_empty()).is_some() {
            self.find_usual_modes();
        }
        Ok(())
    }

    pub(super) fn turns(&mut self) -> &mut Ranges<Option<Task>> {
        self.cold.get_or_insert_default().turns.get_or_insert_with(|| Ranges::new(&self.layout, None))
    }

    pub(super) fn set_turn(&mut self, span: Span, last: Option<Task>) {
        let Some(turns) = self.cold.as_mut().and_then(|cold| cold.turns.as_mut()) else { return };
        turns.tidy(|| 0, |last| _ = last.take_if(|task| matches!(task.outcome(), Some(Ok(())))));
        let hint = turns.locate(span, 0);
        turns.overwrite(span, hint, |own| *own = last);
    }

    pub(super) fn operator(&self) -> Option<&Arc<Operator>> {
        self.cold.as_ref()?.operator.as_ref()
    }

    /// That of exactly this span.
    pub(super) fn reduction(&self, span: Span) -> Option<&Reduction<Managed>> {
        self.cold.as_ref()?.reductions.get(&self.layout, span)
    }

    /// The spans of the reductions that overlap this one.
    pub(super) fn uncombined(&self, span: Span) -> impl Iterator<Item = Span> + use<> {
        let cold = self.cold.as_ref().filter(|cold| !cold.reductions.is_empty());
        cold.map(|cold| cold.reductions.overlapping(&self.layout, span)).into_iter().flatten()
    }

    pub(super) fn join_reduction(&mut self, task: Task, span: Span, pool: &Arc<CopyPool<Managed>>) {
        self.usual_modes = 0;
        self.cold.get_or_insert_default().reductions.get_or_begin(&self.layout, span, pool).members.add(task);
    }

    pub(super) fn end_reduction(&mut self, span: Span) {
        self.cold.get_or_insert_default().reductions.end(&self.layout, span);
        self.find_usual_modes();
    }
}

#[cold]
fn new_copies(layout: &Arc<Layout>) -> Box<Copies> {
    Box::new(Copies::new(layout))
}

impl Managed {
    pub(super) fn new(layout: Arc<Layout>, host: Arc<Memory>, options: Options) -> Result<Arc<Self>> {
        let Options { label, origin, pinning, is_read_only, is_internal } = options;
        let start = if let Origin::Adopted(address) = origin { address } else { host.address() };
        let label = if label.is_empty() { format!("array {start:#x}") } else { label };
        let claimed = Some(start).filter(|_| host.size() > 0 && !is_internal);
        claimed.map_or(Ok(()), |start| claim(start, host.size(), &label))?;
        let mut state = State {
            order: Order::new(&layout, origin != Origin::Allocated),
            spare_refs: SpareRefs::default(),
            is_placed: matches!(origin, Origin::Adopted(..)),
            usual_modes: 0,
            is_read_only,
            is_unregistered: false,
            layout: layout.clone(),
            copies: None,
            cold: None,
            holds: BTreeMap::new(),
        };
        state.find_usual_modes();
        Ok(Arc::new(Self {
            address: host.address(),
            range: HostRange::new(host.address(), host.size(), pinning),
            layout,
            host,
            origin,
            claim: claimed,
            label,
            state: Lock::new(state).into(),
        }))
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn span(&self) -> Span {
        self.layout.whole()
    }

    pub(super) fn is_token(&self) -> bool {
        self.origin == Origin::Token
    }

    /// Those of the elements of a span.
    pub(super) fn bytes(&self, span: Span) -> u64 {
        if self.is_token() { 0 } else { self.layout.bytes(span) }
    }

    /// The device whose memory is to have its last contents.
    pub(super) fn home(&self) -> Arc<Device> {
        let adopted =
            matches!(self.origin, Origin::Adopted(..)).then(|| self.lock().copies().adopted_device());
        adopted.flatten().unwrap_or_else(|| Device::cpu().clone())
    }

    pub(super) fn check_registered(&self, state: &State) -> Result<()> {
        ensure!(
            !state.is_unregistered,
            InvalidState,
            "{self} has been unregistered; register its memory again"
        );
        Ok(())
    }

    pub(super) fn check_use(&self, state: &State, mode: Mode) -> Result<()> {
        self.check_registered(state)?;
        ensure!(
            !(state.is_read_only && (mode.writes() || mode.reduces())),
            InvalidArgument,
            "cannot write {self}: it is read-only"
        );
        ensure!(
            !(self.is_token() && mode.is_private()),
            InvalidArgument,
            "there can be no private copy of {self}: it holds no data"
        );
        Ok(())
    }

    #[cold]
    pub(super) fn never_written(&self, span: Span) -> Error {
        error!(
            InvalidState,
            "{} of {self} are read, but have never been written, or have been discarded; write them first, with \
             TUTTI_ACCESS_OUT",
            self.layout.describe(span)
        )
    }

    /// Lets its memory be registered again. Call it once.
    pub(super) fn unclaim(&self) {
        self.claim.iter().for_each(|start| _ = CLAIMED.get().lock().remove(start));
    }

    /// Ends a hold that has been taken off the list. Hold no lock.
    pub(super) fn end_hold(&self, span: Span, Hold { mode, token, .. }: Hold, failure: Option<&Error>) {
        let mut woken = Vec::new();
        if mode.writes() && span.len() > 0 {
            self.lock().copies().end_write((span, 0), token.raw(), true, &mut woken);
        }
        woken.into_iter().for_each(std::task::Waker::wake);
        let reason = failure.map(Error::message);
        // Neither can be refused: only this hold knows the token, unless the host has found it in a report.
        let _ = executor::complete(token, failure.is_some().into(), reason.as_deref());
        let _ = executor::release(token);
    }

    pub(super) fn end_holds(&self) {
        let holds = std::mem::take(&mut self.lock().holds);
        for ((start, end), holds) in holds {
            holds.into_iter().for_each(|hold| self.end_hold(Span { start, end }, hold, None));
        }
    }

    /// The host can no longer reach the array, so no task is spawned with it any more.
    pub(super) fn abandon(&self) {
        self.lock().spare_refs = SpareRefs::default();
        self.end_holds();
    }
}

fn claim(start: usize, size: usize, label: &str) -> Result<()> {
    let mut claimed = CLAIMED.get().lock();
    if let Some((other_start, (other_end, other))) = claimed.range(..start + size).next_back() {
        ensure!(
            *other_end <= start,
            InvalidArgument,
            "cannot register {size} bytes at {start:#x}: they overlap {other}, which has {} bytes at \
                 {other_start:#x}; take a slice or a tile of that",
            other_end - other_start
        );
    }
    claimed.insert(start, (start + size, label.into()));
    Ok(())
}

impl Drop for Managed {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        state.copies.iter_mut().for_each(|copies| drop(copies.purge()));
        self.range.unpin_later(self.host.clone());
        if !state.is_unregistered {
            self.unclaim();
        }
    }
}

impl fmt::Display for Managed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label)
    }
}
