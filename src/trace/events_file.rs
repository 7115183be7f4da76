//! Keeping a log in a file, where it outlasts a process that is killed.
//!
//! The log is a range of anonymous pages. Before a part of it is first used, the file grows by that much and is mapped
//! over it. So an event costs no more than in memory, and is the kernel's as soon as it is written.

use std::fs::File;
use std::io::{self, IoSlice, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::format::{CHUNK_BYTES, HEADER_BYTES, MAGIC};
use crate::sys::files;
use crate::sys::mapping::Mapping;
use crate::tuning::TRACE_FILE_STEP_BYTES;

pub struct EventsFile {
    file: File,
    path: PathBuf,
    /// How much of the log is in the file.
    pub bytes: usize,
}

impl EventsFile {
    /// Makes an empty file beside `output`, and as private. It replaces no file but an earlier one of its kind.
    pub fn beside(output: &Path) -> io::Result<Self> {
        let mut path = output.canonicalize()?.into_os_string();
        path.push(".events");
        let mut start = [0; MAGIC.len()];
        let earlier =
            File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path);
        if earlier.and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC {
            std::fs::remove_file(&path)?;
        }
        let mode = output.metadata()?.mode() & 0o666;
        let file = File::options().read(true).write(true).create_new(true).mode(mode).open(&path)?;
        files::claim(&file);
        Ok(Self { file, path: path.into(), bytes: 0 })
    }

    /// Grows until it holds the first `bytes` of `pages`.
    ///
    /// # Safety
    /// What it does not hold yet is unused.
    pub unsafe fn cover(&mut self, pages: &Mapping, bytes: usize) -> io::Result<()> {
        while self.bytes < bytes {
            let step = self.bytes.clamp(HEADER_BYTES, TRACE_FILE_STEP_BYTES).min(pages.bytes() - self.bytes);
            if (self.bytes + step) as u64 > files::size_limit() {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            // Writing finds a full disk, which a store would only with SIGBUS. It also makes pages faster than faults do.
            static ZEROS: [u8; CHUNK_BYTES] = [0; _];
            if self.file.write_vectored(&vec![IoSlice::new(&ZEROS); step / CHUNK_BYTES])? < step {
                return Err(io::ErrorKind::StorageFull.into());
            }
            // SAFETY: the caller's contract.
            unsafe { pages.share(self.bytes..self.bytes + step, &self.file) }?;
            self.bytes += step;
        }
        Ok(())
    }

    /// The log goes on, in a file with no name.
    pub fn remove(&mut self) {
        // Nothing more can be done about a file that will not go.
        let _ = std::fs::remove_file(std::mem::take(&mut self.path));
    }
}
