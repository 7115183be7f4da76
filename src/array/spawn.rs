//! A task's place in the order of each of its arrays.
//!
//! A spawn holds the locks of all its arrays together. So tasks that share several arrays agree on their order,
//! whichever threads spawn them. None of the host's code runs under those locks.

use std::convert::Infallible;

use super::copies::memory_serial;
use super::extras::{Extras, SpareExtras};
use super::locks::Locks;
use super::need::{Input, NO_NEED, Part, Use};
use super::order::Hinted;
use super::unusual::{self, Inference};
use super::uses::Uses;
use super::view::{AccessRef, AccessRole, AsAccess};
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::task::Task;

pub struct LockedArrays<'a, A: AsAccess>(Locks<'a, A>);

impl<'a, A: AsAccess> LockedArrays<'a, A> {
    #[inline(always)]
    pub fn new(accesses: &'a [A]) -> Self {
        Self(Locks::new(accesses))
    }

    /// Finds what the task must wait for, and gives it a reference to each array. Declared arrays add no edge.
    #[inline(always)]
    pub fn infer(&mut self, uses: &mut Uses, spare: &mut SpareExtras, found: &mut Inference) -> Result<()> {
        self.0.try_for_each(
            #[inline(always)]
            |access, managed| {
                let (span, mode, slot) = (access.array.span(), access.mode, access.slot as u8);
                let Some((array, state)) = managed else {
                    check_declared(access)?;
                    found.needs_planning = true;
                    uses.add(|| Use { array: None, span, mode, slot, need: NO_NEED });
                    return Ok::<_, Error>(());
                };
                found.needs_planning |= state.is_placed | (slot != 0);
                if A::ROLE == AccessRole::DataOnly {
                    // Its run has a place in the order.
                } else if mode as u8 >= state.usual_modes {
                    unusual::infer((access, &uses.all), (array, state), spare, found)?;
                } else if span.len() > 0
                    && let Some(blank) =
                        state.order.infer(&**access.array, span, mode, &mut found.dependencies)?
                {
                    found.reads_blank(array, blank);
                }
                uses.add(|| Use {
                    array: Some(state.spare_refs.take(array)),
                    span,
                    mode,
                    slot,
                    need: NO_NEED,
                });
                Ok(())
            },
        )?;
        found.dependencies.remove_duplicates();
        found.extras.as_deref().map_or(Ok(()), |extras| check_extras(uses, extras))
    }

    /// Works out what a planned task needs on its devices.
    ///
    /// If it has just the `one` and all its data is there, nothing is worth fetching ahead, and this gives true.
    #[inline(always)]
    pub fn plan(&mut self, uses: &mut Uses, one: Option<&Device>) -> Result<bool> {
        let (mut index, mut slots) = (0, 0);
        let mut resident_in = one.filter(|device| !device.room.is_tight()).map(memory_serial);
        let Ok(()) = self.0.try_for_each(|access, managed| {
            let (view, span) = (access.array, access.array.span());
            match managed {
                Some((_, state)) if view.bytes() > 0 => {
                    let copies = state.copies();
                    if resident_in.is_none_or(|serial| {
                        copies.resident((span, view.hints().bytes), access.mode, serial).is_none()
                    }) {
                        resident_in = None;
                        view.set_hints(copies.locate(span, view.hints(), || view.num_slices()));
                    }
                    uses.parts.push(Part {
                        index,
                        bytes: view.bytes(),
                        hints: view.hints(),
                        input: Input::Settled,
                    });
                }
                Some(_) => {}
                None => resident_in = None,
            }
            (index, slots) = (index + 1, slots | access.slot);
            Ok::<_, Infallible>(())
        });
        uses.find_needs();
        if resident_in.is_none() {
            self.note_writers(uses);
        }
        if slots != 0 {
            uses.refuse_races()?;
        }
        Ok(resident_in.is_some())
    }

    #[inline(never)]
    fn note_writers(&mut self, uses: &mut Uses) {
        let mut index = 0;
        let Ok(()) = self.0.try_for_each(|access, managed| {
            let span = access.array.span();
            if let Some((_, state)) = managed.filter(|_| access.mode.reads() && span.len() > 0) {
                state.order.visit_inputs((span, access.array.order_hint()), |writer| {
                    if !matches!(writer.outcome(), Some(Ok(()))) {
                        uses.writers.push((index, writer));
                    }
                });
            }
            index += 1;
            Ok::<_, Infallible>(())
        });
    }

    /// Makes a task that has been accepted, and cannot run yet, the last user. That releases the locks.
    #[inline(always)]
    pub fn enter(self, task: Task, is_placed: bool, extras: Option<&Extras>) {
        let mut privates = extras.map_or(&[][..], |extras| &extras.privates).iter();
        self.0.release(
            #[inline(always)]
            |access, state| {
                let span = access.array.span();
                if span.len() > 0 && A::ROLE != AccessRole::DataOnly {
                    state.is_placed |= is_placed;
                    match access.mode.is_basic() {
                        true => state.order.enter(task, (span, access.array.order_hint()), access.mode),
                        false => unusual::enter(task, access, state, &mut privates),
                    }
                }
            },
        );
    }
}

#[inline(never)]
fn check_declared(AccessRef { array, mode, .. }: AccessRef) -> Result<()> {
    ensure!(
        mode.is_basic(),
        InvalidArgument,
        "{array} is declared, so its tutti_access_mode must be IN, OUT or INOUT"
    );
    Ok(())
}

#[inline(never)]
fn check_extras(uses: &Uses, extras: &Extras) -> Result<()> {
    uses.refuse_mixed_reductions()?;
    ensure!(extras.uncombined.is_empty(), InvalidState, "a reduction has not been combined");
    Ok(())
}
