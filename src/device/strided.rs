//! Copies of rows that lie apart at either end. A plain copy is the case of one row.

use smallvec::SmallVec;

use super::{Address, Device, Outcome, Region, Transfer, cpu};
use crate::error::Result;
use crate::executor::Executor;
use crate::sync::Arc;
use crate::trace::Span;

/// So many of what is inside it, with the bytes from one to the next at each end.
#[derive(Clone, Copy)]
pub struct Repeat {
    pub count: usize,
    pub to_pitch: usize,
    pub from_pitch: usize,
}

/// What a copy takes, wherever it starts.
#[derive(Clone)]
pub struct Pattern {
    row_bytes: usize,
    /// Innermost first, and as few as can be.
    repeats: SmallVec<[Repeat; 2]>,
}

impl Pattern {
    /// `repeats` are given innermost first.
    pub fn new(row_bytes: usize, repeats: impl IntoIterator<Item = Repeat>) -> Self {
        let mut this = Self { row_bytes, repeats: SmallVec::new() };
        for next in repeats.into_iter().filter(|repeat| repeat.count > 1) {
            let pitches = [next.to_pitch, next.from_pitch];
            match this.repeats.last_mut() {
                None if pitches == [this.row_bytes; 2] => this.row_bytes *= next.count,
                Some(last) if pitches == [last.to_pitch * last.count, last.from_pitch * last.count] => {
                    last.count *= next.count;
                }
                _ => this.repeats.push(next),
            }
        }
        this
    }

    pub(super) fn rows(&self) -> usize {
        self.repeats.iter().map(|repeat| repeat.count).product()
    }

    /// Visits the two addresses and the size of each row, given those of the first.
    pub fn for_each_row(
        &self,
        to: usize,
        from: usize,
        mut visit: impl FnMut(usize, usize, usize) -> Result<()>,
    ) -> Result<()> {
        let [to, from] = [to, from].map(|value| Address { value, gpu: None });
        let rows =
            Strided { row: Transfer { to, from, bytes: self.row_bytes }, repeats: self.repeats.clone() };
        rows.for_each_start(0, |row| visit(row.to.value, row.from.value, row.bytes))
    }
}

/// A copy that has been checked.
#[derive(Clone)]
pub struct Strided {
    /// The first.
    pub(super) row: Transfer,
    pub(super) repeats: SmallVec<[Repeat; 2]>,
}

impl Strided {
    /// As [`Transfer::checked`]. The two ends are different memory.
    pub fn checked(device: &Device, (to, from): (Region, Region), pattern: Pattern) -> Result<Self> {
        let Pattern { row_bytes, repeats } = pattern;
        let reach = |pitch: fn(&Repeat) -> usize| {
            repeats.iter().fold(row_bytes, |reach, repeat| reach + (repeat.count - 1) * pitch(repeat))
        };
        for (end, reach) in [(to, reach(|it| it.to_pitch)), (from, reach(|it| it.from_pitch))] {
            if let Region::Memory(memory, offset) = end {
                memory.address_of(offset, reach)?;
            }
        }
        Ok(Self { row: Transfer::checked(device, to, from, row_bytes)?, repeats })
    }

    pub fn bytes(&self) -> usize {
        self.repeats.iter().fold(self.row.bytes, |bytes, repeat| bytes * repeat.count)
    }

    /// Visits, in order, the first row of each part that has only the innermost `depth` repeats.
    pub(super) fn for_each_start<E>(
        &self,
        depth: usize,
        mut visit: impl FnMut(Transfer) -> Result<(), E>,
    ) -> Result<(), E> {
        let outer = &self.repeats[depth..];
        let (mut row, mut indices) = (self.row, SmallVec::<[usize; 4]>::from_elem(0, outer.len()));
        'rows: loop {
            visit(row)?;
            for (index, repeat) in indices.iter_mut().zip(outer) {
                if *index + 1 < repeat.count {
                    *index += 1;
                    row = shifted(row, repeat.to_pitch, repeat.from_pitch);
                    continue 'rows;
                }
                row.to.value -= *index * repeat.to_pitch;
                row.from.value -= *index * repeat.from_pitch;
                *index = 0;
            }
            return Ok(());
        }
    }

    /// Visits parts of up to `most` bytes, which together are the copy.
    pub(super) fn for_each_chunk(
        &self,
        most: usize,
        mut visit: impl FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        if self.row.bytes >= most || self.repeats.is_empty() {
            return self.for_each_start(0, |row| {
                (0..row.bytes).step_by(most).try_for_each(|done| {
                    let row = Transfer { bytes: most.min(row.bytes - done), ..shifted(row, done, done) };
                    visit(Self { row, repeats: SmallVec::new() })
                })
            });
        }
        // The repeats inside the one that is cut are taken whole.
        let (mut cut, mut unit) = (0, self.row.bytes);
        while cut + 1 < self.repeats.len() && unit * self.repeats[cut].count <= most {
            (cut, unit) = (cut + 1, unit * self.repeats[cut].count);
        }
        let (Repeat { count, to_pitch, from_pitch }, step) = (self.repeats[cut], most / unit);
        self.for_each_start(cut + 1, |row| {
            (0..count).step_by(step).try_for_each(|done| {
                let mut repeats = SmallVec::<[_; 2]>::from_slice(&self.repeats[..=cut]);
                repeats[cut].count = step.min(count - done);
                visit(Self { row: shifted(row, done * to_pitch, done * from_pitch), repeats })
            })
        })
    }

    /// The two copies that do this one by way of `middle`, where its rows are packed.
    pub(super) fn through(&self, middle: Address) -> (Self, Self) {
        let half = |row: Transfer, pack: fn(Repeat, usize) -> Repeat| {
            let repeats = self.repeats.iter().scan(row.bytes, |pitch, &repeat| {
                Some(pack(repeat, std::mem::replace(pitch, *pitch * repeat.count)))
            });
            let Pattern { row_bytes, repeats } = Pattern::new(row.bytes, repeats);
            Self { row: Transfer { bytes: row_bytes, ..row }, repeats }
        };
        (
            half(Transfer { to: middle, ..self.row }, |repeat, to_pitch| Repeat { to_pitch, ..repeat }),
            half(Transfer { from: middle, ..self.row }, |repeat, from_pitch| Repeat { from_pitch, ..repeat }),
        )
    }

    /// Does the copy now, with the help of the executor's idle workers where a row is long.
    ///
    /// # Safety
    /// Both ends are alive and the CPU's.
    pub(super) unsafe fn copy_rows(&self, executor: &Arc<Executor>) -> Outcome {
        // SAFETY: the caller's contract, and every row has been checked.
        self.for_each_start(0, |row| unsafe { cpu::copy(executor, &row) })
    }

    /// The same as the work of a CPU or simulated device, which a trace shows.
    ///
    /// # Safety
    /// Both ends are alive, and the copy has been checked for such a device.
    pub unsafe fn run(&self, executor: &Arc<Executor>) -> Outcome {
        let _span = Span::copying(self.bytes());
        // SAFETY: the caller's contract.
        unsafe { self.copy_rows(executor) }
    }
}

fn shifted(mut row: Transfer, to: usize, from: usize) -> Transfer {
    row.to.value += to;
    row.from.value += from;
    row
}
