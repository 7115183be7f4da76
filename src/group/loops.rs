//! Loops over ranges of one and two dimensions.

use std::ops::Range;

use super::team::{each_unit, run_loop};
use crate::error::Result;
use crate::executor::Executor;
use crate::sync::Arc;
use crate::tuning::{LARGEST_TILE, TILES_A_WORKER};

/// A range, cut into units of one size. The last may be shorter.
pub(super) struct Units {
    range: Range<usize>,
    size: usize,
}

impl Units {
    /// There are at most `most`, and each is a multiple of `grain`.
    pub fn new(range: Range<usize>, grain: usize, most: u32) -> Self {
        let grain = grain.max(1);
        let size = grain.saturating_mul(range.len().div_ceil(grain).div_ceil(most as usize).max(1));
        Self { range, size }
    }

    pub fn count(&self) -> u32 {
        self.range.len().div_ceil(self.size) as u32
    }

    pub fn indices(&self, units: Range<u32>) -> Range<usize> {
        let at =
            |unit: u32| self.range.start + (unit as usize).saturating_mul(self.size).min(self.range.len());
        at(units.start)..at(units.end)
    }
}

/// Calls `body` on pieces of `range` that begin at multiples of `grain` from its start.
pub fn for_each(
    executor: &Arc<Executor>,
    range: Range<usize>,
    grain: usize,
    body: impl Fn(Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let units = Units::new(range, grain, u32::MAX);
    run_loop(executor, units.count(), &move |_, piece| body(units.indices(piece)))
}

/// Calls `body` on each tile of rows by columns. A side of 0 in `tile` is chosen here.
pub fn for_each_tile(
    executor: &Arc<Executor>,
    ranges: [Range<usize>; 2],
    tile: [usize; 2],
    body: impl Fn(Range<usize>, Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let cut = |sides: [usize; 2]| [0, 1].map(|axis| Units::new(ranges[axis].clone(), sides[axis], u32::MAX));
    let count = |sides| cut(sides).iter().map(|units| units.count() as usize).product::<usize>();
    let mut sides = [0, 1].map(|axis| if tile[axis] == 0 { LARGEST_TILE[axis] } else { tile[axis] });
    // Rows first, since the columns of one lie side by side.
    for axis in [0, 1].into_iter().filter(|&axis| tile[axis] == 0) {
        while sides[axis] > 1 && count(sides) < TILES_A_WORKER * executor.num_workers() {
            sides[axis] /= 2;
        }
    }
    let [rows, columns] = cut(sides);
    let across = columns.count() as usize;
    for_each(executor, 0..count(sides), 1, |tiles| {
        each_unit(tiles, |tile| {
            let (row, column) = ((tile / across) as u32, (tile % across) as u32);
            body(rows.indices(row..row + 1), columns.indices(column..column + 1))
        })
    })
}
