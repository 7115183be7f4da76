//! What a reduction does with two elements. It always runs on the host.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut as pointer;

use super::layout::Number;
use super::mode::Mode;
use crate::error::{Payload, Result, ensure};
use crate::shield;
use crate::tsan;

pub type CombineFn = unsafe extern "C" fn(*mut c_void, *mut c_void, *const c_void, usize) -> i32;

/// Dropping it may call the host's code.
pub struct Operator {
    /// One element.
    pub identity: Box<[u8]>,
    pub combine: CombineFn,
    pub user: Payload,
}

/// An [`Operator`] for a type, from its identity and a function of two values.
macro_rules! operator {
    ($type:ty, $identity:expr, $function:expr) => {{
        unsafe extern "C" fn combine(
            _: *mut c_void,
            into: *mut c_void,
            from: *const c_void,
            count: usize,
        ) -> i32 {
            let (into, from) = (into.cast::<$type>(), from.cast::<$type>());
            for at in 0..count {
                // SAFETY: both have that many elements, which the host need not have aligned.
                unsafe {
                    into.add(at).write_unaligned($function(
                        into.add(at).read_unaligned(),
                        from.add(at).read_unaligned(),
                    ));
                }
            }
            0
        }
        let user = Payload { tag: 0, pointer: Default::default(), drop: None };
        Operator { identity: <$type>::to_ne_bytes($identity).into(), combine, user }
    }};
}

/// The one for a mode, given a type's least and greatest values and its addition.
macro_rules! by_mode {
    ($mode:expr, $type:ty, $least:ident, $greatest:ident, $add:expr) => {
        match $mode {
            Mode::Min => operator!($type, <$type>::$greatest, <$type>::min),
            Mode::Max => operator!($type, <$type>::$least, <$type>::max),
            _ => operator!($type, 0 as $type, $add),
        }
    };
    ($mode:expr, $type:ty) => {
        by_mode!($mode, $type, MIN, MAX, <$type>::wrapping_add)
    };
}

impl Operator {
    /// `mode` is a sum, a minimum or a maximum, and there are such numbers of that size.
    pub fn built_in(mode: Mode, number: Number, size: u64) -> Self {
        match (number, size) {
            (Number::Signed, 1) => by_mode!(mode, i8),
            (Number::Signed, 2) => by_mode!(mode, i16),
            (Number::Signed, 4) => by_mode!(mode, i32),
            (Number::Signed, _) => by_mode!(mode, i64),
            (Number::Unsigned, 1) => by_mode!(mode, u8),
            (Number::Unsigned, 2) => by_mode!(mode, u16),
            (Number::Unsigned, 4) => by_mode!(mode, u32),
            (Number::Unsigned, _) => by_mode!(mode, u64),
            (Number::Real, 4) => by_mode!(mode, f32, NEG_INFINITY, INFINITY, std::ops::Add::add),
            (Number::Real, _) => by_mode!(mode, f64, NEG_INFINITY, INFINITY, std::ops::Add::add),
        }
    }

    /// Fills bytes with the identity. They start `offset` bytes after the start of an element, and may end within one.
    ///
    /// # Safety
    /// The bytes are the caller's to write.
    pub unsafe fn reset(&self, address: usize, bytes: usize, offset: usize) {
        // SAFETY: the caller's contract.
        unsafe {
            let (start, mut filled) = (pointer::<u8>(address), self.identity.len().min(bytes));
            let (head, tail) = self.identity.split_at(offset % self.identity.len());
            for (at, &byte) in tail.iter().chain(head).take(filled).enumerate() {
                start.add(at).write(byte);
            }
            while filled < bytes {
                let more = filled.min(bytes - filled);
                start.add(filled).copy_from_nonoverlapping(start, more);
                filled += more;
            }
        }
    }

    /// Hold no lock.
    ///
    /// # Safety
    /// Both are whole elements that nothing else uses.
    pub unsafe fn apply(&self, into: usize, from: usize, bytes: usize) -> Result<()> {
        let (user, count) = (self.user.pointer.get(), bytes / self.identity.len());
        // SAFETY: the caller's contract, and the host gave this function for such elements.
        let code = tsan::call_host(|| unsafe {
            shield::call(self.combine, (user, pointer(into), std::ptr::with_exposed_provenance(from), count))
        });
        ensure!(code == 0, TaskFailed, "its operator failed with code {code}");
        Ok(())
    }
}
