//! Holding the locks of all arrays of a task together.
//!
//! They are first only tried, as they come, which can close no cycle. If one is taken, or an array comes again after
//! another, they are waited for in the order of their addresses.

use smallvec::SmallVec;

use super::managed::{Managed, State};
use super::view::{AccessRef, AsAccess};
use crate::sync::Arc;

pub struct Locks<'a, A: AsAccess> {
    accesses: &'a [A],
    /// Each has been tried with success, so the accesses to one array are neighbours.
    are_distinct: bool,
}

/// Neighbours that are one array count once.
#[inline(always)]
fn arrays<A: AsAccess>(accesses: &[A]) -> impl Iterator<Item = &Managed> {
    let mut last = std::ptr::null();
    let all = accesses.iter().filter_map(|access| access.get().array.managed().map(Arc::as_ref));
    all.filter(move |&array| !std::ptr::eq(std::mem::replace(&mut last, array), array))
}

impl<'a, A: AsAccess> Locks<'a, A> {
    #[inline(always)]
    pub fn new(accesses: &'a [A]) -> Self {
        let mut last = std::ptr::null();
        for (at, access) in accesses.iter().enumerate() {
            if let Some(array) = access.get().array.managed()
                && std::mem::replace(&mut last, Arc::as_ptr(array)) != last
                && array.state.try_lock().map(std::mem::forget).is_none()
            {
                drop(Self { accesses: &accesses[..at], are_distinct: true });
                distinct(accesses).into_iter().for_each(|array| std::mem::forget(array.lock()));
                return Self { accesses, are_distinct: false };
            }
        }
        Self { accesses, are_distinct: true }
    }

    /// Visits the accesses, each with its array's state if that is managed, until `visit` fails.
    #[inline(always)]
    pub fn try_for_each<E>(
        &mut self,
        mut visit: impl FnMut(AccessRef<'a>, Option<(&'a Arc<Managed>, &mut State)>) -> Result<(), E>,
    ) -> Result<(), E> {
        for access in self.accesses {
            let access = access.get();
            // SAFETY: this value holds the lock, and lends out one state at a time.
            let managed = access.array.managed().map(|array| (array, unsafe { &mut *array.state.as_ptr() }));
            visit(access, managed)?;
        }
        Ok(())
    }

    /// Visits the accesses to managed arrays for the last time, and releases the locks.
    #[inline(always)]
    pub fn release(mut self, mut visit: impl FnMut(AccessRef<'a>, &mut State)) {
        let (mut rest, mut last) = (self.accesses, None::<&Managed>);
        while let [access, later @ ..] = rest {
            if let Some(array) = access.get().array.managed().map(Arc::as_ref) {
                let done = last.replace(array).filter(|&last| !std::ptr::eq(last, array));
                if let Some(done) = done.filter(|_| self.are_distinct) {
                    self.accesses = rest;
                    // SAFETY: this value has held the lock, and no later access has that array.
                    unsafe { done.state.force_unlock() };
                }
                // SAFETY: this value holds the lock, and lends out one state at a time.
                visit(access.get(), unsafe { &mut *array.state.as_ptr() });
            }
            rest = later;
        }
        if self.are_distinct {
            std::mem::forget(self);
            // SAFETY: it was the one lock that this value still held.
            last.into_iter().for_each(|array| unsafe { array.state.force_unlock() });
        }
    }
}

/// Each array once, in order of address.
#[inline(never)]
fn distinct<A: AsAccess>(accesses: &[A]) -> SmallVec<[&Managed; 4]> {
    let mut distinct: SmallVec<[_; 4]> = arrays(accesses).collect();
    if distinct.len() > 1 {
        distinct.sort_unstable_by_key(|array| std::ptr::from_ref(*array));
        distinct.dedup_by_key(|array| std::ptr::from_ref(*array));
    }
    distinct
}

impl<A: AsAccess> Drop for Locks<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this value holds each of these locks, once.
        let unlock = |array: &Managed| unsafe { array.state.force_unlock() };
        if self.are_distinct {
            arrays(self.accesses).for_each(unlock)
        } else {
            distinct(self.accesses).into_iter().for_each(unlock)
        }
    }
}
