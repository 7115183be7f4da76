//! One open work queue.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use self::portal::Portal;
use super::descriptor::Descriptor;
use super::discovery::Config;
use crate::sync::{AtomicUsize, Ordering::*};

pub struct Queue {
    pub config: Config,
    /// Absent where the kernel forbids the mapping, and takes descriptors by `write` instead.
    portal: Option<Portal>,
    /// Closing it waits for the device to be done with this process.
    file: File,
    /// Accepted descriptors that have not been seen to complete. A dedicated queue drops, without a word,
    /// any that it has no room for.
    occupied: AtomicUsize,
    /// Why the queue is no longer used.
    pub lost: OnceLock<String>,
}

impl Queue {
    pub fn open(config: Config) -> Result<Self, String> {
        let path = format!("/dev/dsa/{}", config.name);
        let file = File::options().read(true).write(true).open(&path);
        let file = file.map_err(|cause| format!("{path} cannot be opened: {cause}"))?;
        let portal = match Portal::map(&file) {
            Ok(portal) => Some(portal),
            Err(cause) if cause.raw_os_error() == Some(libc::EPERM) => None,
            Err(cause) => return Err(format!("{path} cannot be mapped: {cause}")),
        };
        Ok(Self { config, portal, file, occupied: AtomicUsize::new(0), lost: OnceLock::new() })
    }

    /// Whether the queue took the descriptor. If so, call [`Self::free_slot`] once it has completed.
    ///
    /// # Safety
    /// All the memory that the descriptor names stays valid until then.
    pub unsafe fn submit(&self, descriptor: &Descriptor) -> bool {
        let room = self.config.dedicated_size.unwrap_or(usize::MAX);
        if self.occupied.fetch_update(Acquire, Relaxed, |taken| (taken < room).then_some(taken + 1)).is_err()
        {
            return false;
        }
        let accepted = match &self.portal {
            // SAFETY: the caller's contract.
            Some(portal) => unsafe { portal.submit(descriptor, self.config.dedicated_size.is_some()) },
            None => (&self.file).write(descriptor.as_bytes()).map_err(|cause| self.refused(&cause)).is_ok(),
        };
        if !accepted {
            self.free_slot();
        }
        accepted
    }

    pub fn free_slot(&self) {
        self.occupied.fetch_sub(1, Release);
    }

    fn refused(&self, cause: &io::Error) {
        if !matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
            self.lost.get_or_init(|| format!("{} refused a descriptor: {cause}", self.config.name));
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod portal {
    use std::arch::asm;
    use std::fs::File;
    use std::io;

    use super::Descriptor;
    use crate::sys::mapping::Mapping;

    const BYTES: usize = 4096;

    /// The device's page that descriptors are written to.
    pub struct Portal(Mapping);

    impl Portal {
        pub fn map(file: &File) -> io::Result<Self> {
            Mapping::portal(file, BYTES).map(Self)
        }

        /// # Safety
        /// As for `Queue::submit`, and a dedicated queue has room.
        pub unsafe fn submit(&self, descriptor: &Descriptor, dedicated: bool) -> bool {
            let (portal, mut full) = (self.0.start(), 0_u8);
            // SAFETY: the driver offers a queue only on a processor that has its instruction. Neither is
            // ordered after earlier stores, hence the fences.
            unsafe {
                if dedicated {
                    asm!("sfence", "movdir64b {}, [{}]", in(reg) portal, in(reg) descriptor, options(nostack));
                } else {
                    asm!(
                        "sfence", "enqcmd {}, [{}]", "setz {}",
                        in(reg) portal, in(reg) descriptor, lateout(reg_byte) full, options(nostack),
                    );
                }
            }
            full == 0
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod portal {
    use std::fs::File;
    use std::io;

    use super::Descriptor;

    pub enum Portal {}

    impl Portal {
        pub fn map(_: &File) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub unsafe fn submit(&self, _: &Descriptor, _: bool) -> bool {
            match *self {}
        }
    }
}
