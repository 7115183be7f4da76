//! Reductions. Each run of neighbouring pieces has a value of its own, and the caller combines those from left to right.
//! So the operation need not commute.

use std::alloc::Layout;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::loops::Units;
use super::team::{each_unit, run_loop};
use crate::error::{Result, error};
use crate::executor::Executor;
use crate::sync::{Arc, Lock};
use crate::tuning::{FIXED_PIECES, MAX_FIXED_PIECES};

pub struct Reduction<'a, B, C> {
    pub range: Range<usize>,
    pub grain: usize,
    /// The pieces depend on nothing but the range and the grain, and each has its own value.
    pub is_deterministic: bool,
    /// The identity, and after a success the result.
    pub value: &'a mut [MaybeUninit<u8>],
    /// Adds a piece to a value.
    pub body: B,
    /// Adds the second value to the first.
    pub combine: C,
}

/// Room for values, each aligned for any type.
struct Values {
    start: NonNull<u8>,
    layout: Layout,
    stride: usize,
}

// SAFETY: it is plain memory, and each value is used by one thread at a time.
unsafe impl Send for Values {}
// SAFETY: as above.
unsafe impl Sync for Values {}

impl Values {
    const ALIGNMENT: usize = 16;

    fn new(count: usize, size: usize) -> Result<Self> {
        let stride = size.max(1).next_multiple_of(Self::ALIGNMENT);
        let layout = Layout::from_size_align(stride.saturating_mul(count.max(1)), Self::ALIGNMENT).ok();
        // SAFETY: the size is not 0.
        let made =
            layout.and_then(|layout| Some((NonNull::new(unsafe { std::alloc::alloc(layout) })?, layout)));
        let (start, layout) =
            made.ok_or_else(|| error!(OutOfResources, "out of memory for partial values of {size} bytes"))?;
        Ok(Self { start, layout, stride })
    }

    fn at(&self, index: usize) -> *mut c_void {
        assert!(index * self.stride < self.layout.size());
        self.start.as_ptr().wrapping_add(index * self.stride).cast()
    }

    /// Makes the value at `index`, which no other thread uses, a copy of `identity`.
    fn begin(&self, index: usize, identity: &[MaybeUninit<u8>]) -> *mut c_void {
        assert!(identity.len() <= self.stride);
        // SAFETY: the place is within the allocation, and large enough.
        unsafe { std::ptr::copy_nonoverlapping(identity.as_ptr(), self.at(index).cast(), identity.len()) };
        self.at(index)
    }
}

impl Drop for Values {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it.
        unsafe { std::alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// One participant's runs: their units, and one value for each.
type Runs = SmallVec<[(Range<u32>, Values); 3]>;

pub fn reduce<B, C>(executor: &Arc<Executor>, reduction: Reduction<B, C>) -> Result<()>
where
    B: Fn(Range<usize>, *mut c_void) -> Result<()> + Sync,
    C: Fn(*mut c_void, *mut c_void) -> Result<()>,
{
    let Reduction { range, grain, is_deterministic, value, body, combine } = reduction;
    let identity = &*value;
    if is_deterministic {
        let units = Units::new(range, grain, if grain == 0 { FIXED_PIECES } else { MAX_FIXED_PIECES });
        let values = Values::new(units.count() as usize, identity.len())?;
        run_loop(executor, units.count(), &|_, piece| {
            each_unit(piece, |unit| {
                body(units.indices(unit..unit + 1), values.begin(unit as usize, identity))
            })
        })?;
        return fold((0..units.count() as usize).map(|index| values.at(index)), combine, value);
    }

    let units = Units::new(range, grain, u32::MAX);
    let by_participant: SmallVec<[CachePadded<Lock<Runs>>; 4]> =
        (0..executor.num_workers()).map(|_| CachePadded::default()).collect();
    run_loop(executor, units.count(), &|participant, piece| {
        // Nobody else takes this lock until the loop is over.
        let mut runs = by_participant[participant].lock();
        match runs.last_mut() {
            Some((run, _)) if run.end == piece.start => run.end = piece.end,
            _ => {
                let values = Values::new(1, identity.len())?;
                values.begin(0, identity);
                runs.push((piece.clone(), values));
            }
        }
        body(units.indices(piece), runs[runs.len() - 1].1.at(0))
    })?;
    let mut runs: SmallVec<[_; 8]> =
        by_participant.into_iter().flat_map(|mut runs| std::mem::take(runs.get_mut())).collect();
    runs.sort_unstable_by_key(|(units, _)| units.start);
    fold(runs.iter().map(|(_, values)| values.at(0)), combine, value)
}

/// Combines `values`, which have the size of `result`, into the first, and copies that.
fn fold(
    mut values: impl Iterator<Item = *mut c_void>,
    combine: impl Fn(*mut c_void, *mut c_void) -> Result<()>,
    result: &mut [MaybeUninit<u8>],
) -> Result<()> {
    let Some(first) = values.next() else { return Ok(()) };
    values.try_for_each(|next| combine(first, next))?;
    // SAFETY: the value has that size, and is not the host's.
    unsafe { std::ptr::copy_nonoverlapping(first.cast(), result.as_mut_ptr(), result.len()) };
    Ok(())
}
