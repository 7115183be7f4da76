//! Copies and fills.

use std::ptr::with_exposed_provenance_mut as pointer;

use super::spread::spread;
use crate::device::{Fill, Outcome, Transfer};
use crate::executor::Executor;
use crate::sync::Arc;

/// The least that is worth another core's while.
const PIECE: usize = 1 << 20;

/// # Safety
/// The transfer has been checked, and both ends are alive and the CPU's.
#[inline]
pub unsafe fn copy(executor: &Arc<Executor>, transfer: &Transfer) -> Outcome {
    let Transfer { to, from, bytes } = *transfer;
    spread(executor, bytes.div_ceil(PIECE) as u64, |pieces| {
        let (start, end) = (pieces.start as usize * PIECE, bytes.min(pieces.end as usize * PIECE));
        // SAFETY: the caller's contract.
        unsafe { pointer::<u8>(to.value + start).copy_from_nonoverlapping(pointer(from.value + start), end - start) };
        Ok(())
    })
}

/// # Safety
/// The fill has been checked, and its memory is alive and the CPU's.
#[inline]
pub unsafe fn fill(executor: &Arc<Executor>, fill: &Fill) -> Outcome {
    let Fill { address, count, value, element_size } = *fill;
    spread(executor, count.div_ceil(PIECE) as u64, |pieces| {
        let (start, end) = (pieces.start as usize * PIECE, count.min(pieces.end as usize * PIECE));
        // SAFETY: the caller's contract.
        unsafe {
            match element_size {
                1 => pointer::<u8>(address).add(start).write_bytes(value as u8, end - start),
                2 => (start..end).for_each(|index| pointer::<u16>(address).add(index).write(value as u16)),
                _ => (start..end).for_each(|index| pointer::<u32>(address).add(index).write(value)),
            }
        }
        Ok(())
    })
}
