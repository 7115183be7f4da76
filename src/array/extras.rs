//! What a task has for its accesses beyond reading and writing: private copies, and turns with what it commutes on.
//!
//! A private access first stands among the task's uses with the array itself, so that memory is reserved for it. It is
//! *bound* to a copy, which then takes the array's place there, when that is needed: on a device before its arrays are
//! pinned, and on the host when the body asks for it.

use smallvec::SmallVec;

use super::combination::Combination;
use super::copies::{HOST_SERIAL, memory_serial};
use super::layout::Packing;
use super::managed::{Managed, Options};
use super::mode::Mode;
use super::need::Use;
use super::reduction::{CopyPool, NextUser};
use super::users::Dependencies;
use super::uses::Uses;
use super::view::Array;
use crate::device::{Device, Memory};
use crate::error::{Error, Result};
use crate::sync::Arc;
use crate::sys::thread::this_thread;
use crate::task::Task;
use crate::tuning::TURN_ATTEMPTS;

/// It is dropped with no lock held.
#[derive(Default)]
pub struct Extras {
    /// Why the task cannot succeed.
    pub flaw: Option<Error>,
    /// Those whose reductions must be combined before the task can be spawned.
    pub uncombined: Vec<Arc<Array>>,
    /// What the task is to do, if it ends a reduction.
    pub combination: Option<Combination>,
    /// In the order of their accesses.
    pub(super) privates: SmallVec<[Private; 1]>,
    /// Pools that its spawn has taken from their arrays, and that could not be dropped under those locks.
    pub(super) retired: Vec<Arc<CopyPool<Managed>>>,
    /// How often it may still ask for its turns. 0 once it has them, or if it needs none.
    pub(super) attempts: u32,
}

/// Empty ones, which the last task of a node has left for the next that needs some.
pub type SpareExtras = Option<Box<Extras>>;

pub(super) struct Private {
    pub index: usize,
    pub pool: Arc<CopyPool<Managed>>,
    /// The use that its copy has displaced.
    original: Option<Use>,
    /// The copy, if it goes back to the pool, and the serial of its memory.
    borrowed: Option<(u64, Arc<Managed>)>,
}

impl Private {
    pub fn new(index: usize, pool: Arc<CopyPool<Managed>>) -> Self {
        Self { index, pool, original: None, borrowed: None }
    }

    fn make_copy(&self, uses: &Uses, serial: u64) -> Result<Arc<Managed>> {
        let (CopyPool { layout, operator, .. }, array) = (&*self.pool, uses.all[self.index].array());
        let size = layout.whole().len() as usize;
        // Scratch memory on a device is never copied.
        let host = match operator.is_some() || serial == HOST_SERIAL {
            true => Memory::allocate_uncached(size)
                .map_err(|why| why.context(format_args!("a private copy of {array}")))?,
            false => Memory::empty(0),
        };
        // SAFETY: it has just been allocated.
        operator.iter().for_each(|operator| unsafe { operator.reset(host.address(), size, 0) });
        let copy = Managed::new(layout.clone(), host, Options::within(format!("a private copy of {array}")))?;
        if self.pool.mode == Mode::Reduce {
            // For the children that it may be delegated to.
            copy.lock().cold().operator.clone_from(operator);
        }
        Ok(copy)
    }

    fn bind(&mut self, uses: &mut Uses, copy: Arc<Managed>, mode: Mode) {
        let (one, span, address) = (&mut uses.all[self.index], copy.span(), copy.address);
        if let Some(need) = uses.needs.get_mut(one.need as usize) {
            (need.span, need.address, need.packing) = (span, address, Packing::ORIGINAL);
        }
        self.original = Some(std::mem::replace(one, Use { array: Some(copy), span, mode, ..*one }));
    }

    /// Binds it to a copy that no other task has meanwhile.
    fn bind_alone(&mut self, uses: &mut Uses, serial: u64) -> Result<()> {
        if serial != HOST_SERIAL && self.pool.mode.reduces() {
            let copy = self.make_copy(uses, serial)?;
            self.pool.put(NextUser::Nobody, copy.clone());
            self.bind(uses, copy, Mode::InOut);
            return Ok(());
        }
        let copy = self.pool.take(serial).map_or_else(|| self.make_copy(uses, serial), Ok)?;
        self.borrowed = Some((serial, copy.clone()));
        self.bind(uses, copy, Mode::Scratch);
        Ok(())
    }

    fn give_back(&mut self) {
        if let Some((serial, copy)) = self.borrowed.take() {
            self.pool.put(NextUser::One(serial, this_thread()), copy);
        }
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        self.give_back();
    }
}

impl Extras {
    #[inline]
    pub fn awaits_turns(&self) -> bool {
        self.attempts > 0
    }

    pub(super) fn ask_for_turns(&mut self) {
        self.attempts = TURN_ATTEMPTS;
    }

    /// For a task that is mapped and ready. Gives the tasks that it must now wait for, besides those that it has `awaited`.
    ///
    /// A task gets in line for all its turns at once, so the lines agree and close no cycle. But it holds up those
    /// behind it in each line while it waits in another. So one with several first only waits, until all are free.
    pub fn take_turns<'a>(
        &mut self,
        (task, awaited): (Task, &[Task]),
        uses: &mut Uses,
        device: impl Fn(usize) -> &'a Device,
    ) -> Result<Dependencies> {
        let attempts = std::mem::take(&mut self.attempts);
        for private in self.privates.iter_mut().filter(|it| it.pool.mode.reduces() && it.original.is_none()) {
            let serial = memory_serial(device(uses.all[private.index].slot.into()));
            if serial != HOST_SERIAL {
                let copy = private.pool.shared(serial, || private.make_copy(uses, serial))?;
                private.bind(uses, copy, Mode::Commute);
            }
        }
        let commutes = |one: &&Use| one.mode == Mode::Commute && one.span.len() > 0;
        let mut own: SmallVec<[_; 4]> = uses.all.iter().filter(commutes).collect();
        own.sort_unstable_by_key(|one| Arc::as_ptr(one.array()));
        let arrays = own.chunk_by(|one, other| Arc::ptr_eq(one.array(), other.array()));
        let mut locked: SmallVec<[_; 4]> = arrays.map(|uses| (uses[0].array().lock(), uses)).collect();

        let mut ahead = Dependencies::default();
        for (state, uses) in &mut locked {
            let turns = state.turns();
            let last = uses.iter().flat_map(|one| turns.view(one.span, 0)).filter_map(|(_, &last)| last);
            last.filter(|last| !awaited.contains(last)).for_each(|last| ahead.add(last));
        }
        ahead.remove_duplicates();
        if own.len() > 1 && attempts > 1 && ahead.0.iter().any(|&other| Task::from_raw(other).is_unfinished())
        {
            self.attempts = attempts - 1;
            return Ok(ahead);
        }
        for (state, uses) in &mut locked {
            uses.iter().for_each(|one| state.set_turn(one.span, Some(task)));
        }
        Ok(ahead)
    }

    /// Binds those on devices with memory of their own that are not bound yet. The task has its memory for good.
    pub fn bind_on_devices<'a>(
        &mut self,
        uses: &mut Uses,
        device: impl Fn(usize) -> &'a Device,
    ) -> Result<()> {
        for private in self.privates.iter_mut().filter(|it| it.original.is_none()) {
            let serial = memory_serial(device(uses.all[private.index].slot.into()));
            if serial != HOST_SERIAL {
                private.bind_alone(uses, serial)?;
            }
        }
        Ok(())
    }

    /// Binds the access of a running task, if it is private and not bound yet.
    pub fn bind_on_host(&mut self, uses: &mut Uses, index: usize) -> Result<()> {
        match self.privates.binary_search_by_key(&index, |private| private.index) {
            Ok(at) if self.privates[at].original.is_none() => self.privates[at].bind_alone(uses, HOST_SERIAL),
            _ => Ok(()),
        }
    }

    /// The task is to run again, maybe elsewhere. It has no pins.
    pub fn unbind(&mut self, uses: &mut Uses) {
        for private in self.privates.iter_mut().filter(|private| private.borrowed.is_some()) {
            let original = private.original.take().expect("a copy has displaced a use");
            let one = &mut uses.all[private.index];
            *one = Use { need: one.need, ..original };
            uses.needs.get_mut(one.need as usize).into_iter().for_each(|need| need.span = one.span);
            private.give_back();
        }
    }
}

impl Uses {
    /// For a task that is ending: gives up its private copies of an array, and hands over its pins of those and of the
    /// array. The result is empty if it does not use the array.
    pub fn leave(&mut self, extras: Option<&mut Extras>, view: &Array) -> Vec<Self> {
        let Some(array) = view.managed() else { return Vec::new() };
        let mut left =
            Vec::from_iter(self.overlaps(array, array.span()).then(|| self.hand_over_pins_of(array)));
        for private in extras.into_iter().flat_map(|extras| &mut extras.privates) {
            if private.original.as_ref().is_some_and(|original| Arc::ptr_eq(original.array(), array)) {
                left.push(self.hand_over_pins_of(&self.all[private.index].array().clone()));
                private.give_back();
            }
        }
        left
    }
}
