//! A kernel's arguments, and the copy of them that a launch keeps.
//!
//! The copy is a run of [`Word`]s that can be moved: the count and each value's offset as `u16`s, and
//! then the values, each aligned as strictly as a type of its size can need, up to 16.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::{Device, Memory};
use crate::error::{Result, ensure};
use crate::sync::Arc;
use crate::text::counted;
use crate::tuning::MAX_ARGUMENT_BYTES;

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Value(&'a [MaybeUninit<u8>]),
    /// The address of the memory's first byte, which the device must be able to reach.
    Memory(&'a Arc<Memory>),
}

#[repr(C, align(16))]
#[derive(Clone, Copy)]
pub struct Word([MaybeUninit<u8>; 16]);

pub type Pointers = SmallVec<[*mut c_void; 16]>;

impl Word {
    pub const ZERO: Self = Self([MaybeUninit::new(0); 16]);
}

impl<'a> Argument<'a> {
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        // SAFETY: initialised bytes may be viewed as bytes that need not be.
        Self::Value(unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) })
    }

    #[inline]
    fn size(&self) -> usize {
        match self {
            Self::Value(bytes) => bytes.len(),
            Self::Memory(_) => size_of::<usize>(),
        }
    }

    /// Where the value goes if those before it end at `end`.
    #[inline]
    fn offset_after(&self, end: usize) -> usize {
        let slack = (1 << (self.size() | size_of::<Word>()).trailing_zeros()) - 1;
        (end + slack) & !slack
    }
}

/// Arguments that suit a kernel.
#[derive(Clone, Copy)]
pub(super) struct Checked<'a> {
    arguments: &'a [Argument<'a>],
    /// The length of their copy.
    pub words: usize,
}

#[inline]
fn header_bytes(count: usize) -> usize {
    (size_of::<u16>() * (count + 1)).next_multiple_of(size_of::<Word>())
}

impl<'a> Checked<'a> {
    #[inline(always)]
    pub fn new(arguments: &'a [Argument], parameters: Option<&[usize]>, device: &Device) -> Result<Self> {
        if let Some(count) = parameters.map(<[_]>::len) {
            let given = arguments.len();
            ensure!(
                given == count,
                InvalidArgument,
                "it takes {}, and was given {given}",
                counted(count, "argument")
            );
        }
        let mut end = 0;
        for (index, argument) in arguments.iter().enumerate() {
            let size = argument.size();
            ensure!(size > 0, InvalidArgument, "argument {index} has 0 bytes");
            if let Some(expected) = parameters.map(|sizes| sizes[index]) {
                ensure!(
                    size == expected,
                    InvalidArgument,
                    "argument {index} has {size} bytes, and its parameter has {expected}"
                );
            }
            if let Argument::Memory(memory) = argument {
                ensure!(
                    memory.is_mapped_on(device),
                    InvalidArgument,
                    "argument {index} is {memory}; copy it to this device first"
                );
            }
            end = argument.offset_after(end) + size;
            ensure!(
                end <= MAX_ARGUMENT_BYTES,
                InvalidArgument,
                "the arguments up to number {index} take {end} bytes, over the limit of {MAX_ARGUMENT_BYTES}"
            );
        }
        Ok(Self { arguments, words: (header_bytes(arguments.len()) + end).div_ceil(size_of::<Word>()) })
    }

    #[inline]
    pub fn copy_to(self, words: &mut [Word]) {
        assert_eq!(words.len(), self.words);
        let (start, header) =
            (words.as_mut_ptr().cast::<MaybeUninit<u8>>(), words.as_mut_ptr().cast::<u16>());
        let mut end = header_bytes(self.arguments.len());
        // SAFETY: `new` measured this same layout, and the limit keeps every offset within a `u16`.
        unsafe {
            header.write(self.arguments.len() as u16);
            for (index, argument) in self.arguments.iter().enumerate() {
                let offset = argument.offset_after(end);
                header.add(index + 1).write(offset as u16);
                let to = start.add(offset);
                // The usual sizes are spelt out to save a call of `memcpy`.
                match *argument {
                    Argument::Memory(memory) => to.cast::<usize>().write(memory.address()),
                    Argument::Value(bytes) if bytes.len() == 4 => to.copy_from(bytes.as_ptr(), 4),
                    Argument::Value(bytes) if bytes.len() == 8 => to.copy_from(bytes.as_ptr(), 8),
                    Argument::Value(bytes) => to.copy_from(bytes.as_ptr(), bytes.len()),
                }
                end = offset + argument.size();
            }
        }
    }
}

/// Sets `pointers` to one for each value, as `cuLaunchKernel` and a CPU kernel take them.
///
/// # Safety
/// `words` starts with what [`Checked::copy_to`] wrote.
#[inline]
pub(super) unsafe fn point_to(words: &[Word], pointers: &mut Pointers) {
    let header = words.as_ptr().cast::<u16>();
    // SAFETY: the caller's contract.
    let offsets = unsafe { std::slice::from_raw_parts(header.add(1), header.read().into()) };
    pointers.clear();
    offsets
        .iter()
        .for_each(|&offset| pointers.push(header.wrapping_byte_add(offset.into()).cast_mut().cast()));
}
