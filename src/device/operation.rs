//! Launches, copies and fills that have been checked for a device.

use smallvec::{SmallVec, smallvec};

use super::arguments::{self, Pointers, Word};
use super::{
    Architecture, Argument, Block, Device, Dim3, Entry, Fault, Geometry, Kernel, Memory, Outcome, Place, cpu,
    cuda,
};
use crate::error::{Error, Result, ensure, error};
use crate::executor::Executor;
use crate::sync::Arc;
use crate::trace::Span;
use crate::tsan;

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum Region<'a> {
    /// With an offset.
    Memory(&'a Arc<Memory>, usize),
    /// An address that the host keeps valid until the copy is over.
    Host(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub value: usize,
    /// The ordinal of the GPU, unless the CPU can reach it.
    pub gpu: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Transfer {
    pub to: Address,
    pub from: Address,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fill {
    pub address: usize,
    pub count: usize,
    pub value: u32,
    /// 1, 2 or 4.
    pub element_size: u8,
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub geometry: Geometry,
    pub(super) words: SmallVec<[Word; 6]>,
    function: Option<Arc<cuda::Loaded>>,
}

#[derive(Clone)]
pub enum Work {
    Launch(Launch),
    Copy(Transfer),
    Fill(Fill),
}

/// Work that owns what it names, so it can be kept and repeated.
#[derive(Clone)]
pub struct Operation {
    pub work: Work,
    /// Where it has been checked to run.
    pub place: Place,
    memories: SmallVec<[Arc<Memory>; 2]>,
}

impl<'a> Region<'a> {
    fn memory(self) -> Option<&'a Arc<Memory>> {
        if let Self::Memory(memory, _) = self { Some(memory) } else { None }
    }

    #[inline]
    fn locate(self, bytes: usize, user: &Device) -> Result<(Address, Place)> {
        let (value, place) = match self {
            Self::Memory(memory, offset) => (memory.range(offset, bytes, user)?, memory.place()),
            Self::Host(address) => {
                ensure!(address != 0 || bytes == 0, InvalidArgument, "the host's address is NULL");
                (address, Place::Host)
            }
        };
        let gpu = if let Place::Gpu(ordinal) = place { Some(ordinal) } else { None };
        Ok((Address { value, gpu }, place))
    }
}

impl Transfer {
    /// Each end is the device's or the host's, or one is the device's and the other a peer's.
    #[inline]
    pub(super) fn checked(device: &Device, to: Region, from: Region, bytes: usize) -> Result<Self> {
        let check = || {
            let ends = [to.locate(bytes, device)?, from.locate(bytes, device)?];
            let has_own_end = ends.iter().any(|&(_, place)| place == device.place());
            for (region, (address, place)) in [to, from].into_iter().zip(ends) {
                let reachable = address.gpu.is_none() || device.architecture == Architecture::Cuda;
                if let Some(memory) = region.memory() {
                    ensure!(
                        place == Place::Host || has_own_end && reachable,
                        InvalidArgument,
                        "one end is {memory}; use a stream of that device"
                    );
                }
            }
            let [(to, _), (from, _)] = ends;
            let distance = to.value.abs_diff(from.value);
            ensure!(
                to.gpu != from.gpu || distance >= bytes,
                InvalidArgument,
                "the ranges overlap, as they start {distance} bytes apart"
            );
            Ok(Self { to, from, bytes })
        };
        check().map_err(|why| refusal(format_args!("copy {bytes} bytes"), device, &why))
    }
}

impl Fill {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.count * usize::from(self.element_size)
    }

    #[inline]
    pub(super) fn checked(
        device: &Device,
        (memory, offset): (&Memory, usize),
        (pattern, pattern_size): (u64, u32),
        bytes: usize,
    ) -> Result<Self> {
        let check = || {
            let size = pattern_size as usize;
            ensure!(matches!(size, 1 | 2 | 4), InvalidArgument, "a pattern has 1, 2 or 4 bytes, not {size}");
            ensure!(
                bytes & (size - 1) == 0,
                InvalidArgument,
                "that is not a multiple of the pattern's {size}"
            );
            ensure!(
                memory.place() == device.place() || memory.size() == 0,
                InvalidArgument,
                "the target is {memory}, and a device fills only its own memory"
            );
            let address = memory.range(offset, bytes, device)?;
            ensure!(
                address & (size - 1) == 0,
                InvalidArgument,
                "offset {offset} is not aligned for a pattern of {size} bytes"
            );
            let value = pattern as u32 & (u32::MAX >> (32 - 8 * size));
            Ok(Self { address, count: bytes >> size.ilog2(), value, element_size: size as u8 })
        };
        check().map_err(|why| refusal(format_args!("fill {bytes} bytes"), device, &why))
    }
}

#[cold]
fn refusal(action: std::fmt::Arguments, device: &Device, why: &Error) -> Error {
    error!(InvalidArgument, "cannot {action} on {device}: {}", why.message())
}

impl Launch {
    /// A pointer to each argument, good while the launch stays where it is.
    pub fn arguments(&self) -> Pointers {
        let mut pointers = Pointers::new();
        // SAFETY: `Operation::launch` wrote the words.
        unsafe { arguments::point_to(&self.words, &mut pointers) };
        pointers
    }

    /// What to call with [`Self::arguments`], if one call is all that the CPU has to do.
    pub fn single_call(&self) -> Option<(Entry, Block)> {
        let (Geometry { grid, block, shared_bytes }, code) =
            (self.geometry, &self.kernel.host_routine().ok()?.code);
        let (index, shared, data) = (Dim3::new(0, 0, 0), std::ptr::null_mut(), code.data.get());
        let block =
            Block { grid_dim: grid, block_dim: block, index, count: 1, shared, shared_bytes: 0, data };
        (grid.volume() == 1 && shared_bytes == 0).then_some((code.entry, block))
    }

    /// For such a call that has just returned `code` on this thread.
    pub fn failure(&self, code: i32) -> Fault {
        self.kernel
            .host_routine()
            .map_or_else(Fault::from, |routine| routine.failure(code, Dim3::new(0, 0, 0)))
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let (words, others) = (&self.words[..], &other.words[..]);
        Arc::ptr_eq(&self.kernel, &other.kernel)
            && (self.geometry, words.len()) == (other.geometry, others.len())
            // SAFETY: both have that size. Rust cannot compare the padding inside the host's values.
            && unsafe { libc::memcmp(words.as_ptr().cast(), others.as_ptr().cast(), size_of_val(words)) } == 0
    }

    /// The code, if the launch is for a GPU.
    pub fn function(&self) -> Option<&cuda::Loaded> {
        self.function.as_deref()
    }
}

impl Operation {
    pub fn launch(
        device: &Device,
        kernel: &Arc<Kernel>,
        geometry: Geometry,
        arguments: &[Argument],
    ) -> Result<Self> {
        let (function, checked) = match device.architecture {
            Architecture::Cpu => (None, kernel.check_for_cpu(device, &geometry, arguments)?.1),
            Architecture::Cuda => {
                let (function, checked) = kernel.check_for_gpu(device, &geometry, arguments)?;
                (Some(function), checked)
            }
        };
        let mut words: SmallVec<_> = smallvec![Word::ZERO; checked.words];
        checked.copy_to(&mut words);
        let memories = arguments.iter().filter_map(|argument| match *argument {
            Argument::Memory(memory) => Some(memory),
            Argument::Value(_) => None,
        });
        Ok(Self::new(
            device,
            Work::Launch(Launch { kernel: kernel.clone(), geometry, words, function }),
            memories,
        ))
    }

    pub fn copy(device: &Device, to: Region, from: Region, bytes: usize) -> Result<Self> {
        let work = Work::Copy(Transfer::checked(device, to, from, bytes)?);
        Ok(Self::new(device, work, [to, from].into_iter().filter_map(Region::memory)))
    }

    /// Sets `count` elements, from an offset in bytes, to a value of 1, 2 or 4 bytes.
    pub fn fill(
        device: &Device,
        (memory, offset): (&Arc<Memory>, usize),
        pattern: (u64, u32),
        bytes: usize,
    ) -> Result<Self> {
        let work = Work::Fill(Fill::checked(device, (memory, offset), pattern, bytes)?);
        Ok(Self::new(device, work, std::iter::once(memory)))
    }

    fn new<'a>(device: &Device, work: Work, memories: impl Iterator<Item = &'a Arc<Memory>>) -> Self {
        Self { work, place: device.place(), memories: memories.cloned().collect() }
    }

    pub fn memories(&self) -> &[Arc<Memory>] {
        &self.memories
    }

    /// Also owns memory that the work knows only by its address.
    pub fn keeping(mut self, memories: &[Arc<Memory>]) -> Self {
        self.memories.extend(memories.iter().cloned());
        self
    }

    /// Has ThreadSanitizer check a copy or fill of the CPU's against the host's own accesses.
    #[inline(always)]
    pub fn show_to_sanitizer(&self) {
        match &self.work {
            Work::Copy(transfer) if tsan::is_on() => transfer.show_to_sanitizer(),
            Work::Fill(fill) if tsan::is_on() => fill.show_to_sanitizer(),
            _ => {}
        }
    }

    /// Does the work of a CPU or simulated device now, with the help of the executor's idle workers.
    pub fn run(&self, executor: &Arc<Executor>) -> Outcome {
        assert!(!matches!(self.place, Place::Gpu(_)), "a GPU's operation cannot run on the CPU");
        let _span = match &self.work {
            Work::Launch(_) => None,
            Work::Copy(transfer) => Span::copying(transfer.bytes),
            Work::Fill(fill) => Span::copying(fill.bytes()),
        };
        // SAFETY: the work has been checked, and `self` keeps its memory.
        unsafe {
            match &self.work {
                Work::Launch(launch) => cpu::launch(
                    executor,
                    launch.kernel.host_routine()?,
                    &launch.geometry,
                    &launch.arguments(),
                ),
                Work::Copy(transfer) => cpu::copy(executor, transfer),
                Work::Fill(fill) => cpu::fill(executor, fill),
            }
        }
    }
}
