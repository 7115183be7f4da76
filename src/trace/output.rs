//! The files of a trace. They are opened at its start, so that a bad path is an error then.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use super::format::Recording;
use super::model::{Model, Totals};
use super::replay::replay;
use super::write::{self, Format};
use crate::error::{Error, Result, ensure, error};
use crate::sync::{AtomicI32, Ordering::Relaxed};
use crate::sys::float::NoTraps;
use crate::sys::fork::ChildHandler;
use crate::sys::memory::has_room_for;
use crate::tuning::TRACE_MODEL_GROWTH;

/// Empty means none.
pub struct Paths<'a> {
    pub timeline: &'a [u8],
    pub graph: &'a [u8],
    pub summary: &'a [u8],
}

impl<'a> Paths<'a> {
    pub(super) fn wanted(&self) -> impl Iterator<Item = (&'a [u8], Format)> {
        let all: [(_, Format); 3] =
            [(self.timeline, write::timeline), (self.graph, write::graph), (self.summary, write::summary)];
        all.into_iter().filter(|(path, _)| !path.is_empty())
    }
}

/// Writes every output that it can, and reports the first that it cannot.
pub fn write_all(outputs: &mut [Output], recording: &Recording, is_last: bool) -> Result<Totals> {
    let used: usize = recording.chunks.iter().map(|(_, events)| size_of_val(*events)).sum();
    ensure!(
        has_room_for(TRACE_MODEL_GROWTH * used + 1),
        OutOfResources,
        "out of memory for writing a trace of {used} bytes; allow it fewer"
    );
    let _quiet = NoTraps::begin();
    let model = replay(recording);
    let results: Vec<_> = outputs.iter_mut().map(|output| output.write(&model, is_last)).collect();
    results.into_iter().collect::<Result<()>>().map(|()| model.totals)
}

/// The descriptors of the trace that is being recorded, or -1. A forked child closes them: it would otherwise keep the
/// files locked after this process has died.
static RECORDED_TO: [AtomicI32; 3] = [const { AtomicI32::new(-1) }; _];

pub fn withhold_from_children(outputs: &[Output]) {
    extern "C" fn close() {
        for descriptor in RECORDED_TO.iter().map(|place| place.swap(-1, Relaxed)).filter(|&it| it >= 0) {
            // SAFETY: the child never uses the state that owns it.
            unsafe { libc::close(descriptor) };
        }
    }
    static CLOSE: ChildHandler = ChildHandler::new(close);
    CLOSE.install();
    RECORDED_TO.iter().zip(outputs).for_each(|(place, output)| place.store(output.file.as_raw_fd(), Relaxed));
}

pub struct Output {
    path: PathBuf,
    format: Format,
    file: File,
    /// It can be written again from the start, unlike a pipe or a terminal.
    is_regular: bool,
    /// Nothing has been written to it, and it did not exist before.
    is_new: bool,
    is_written: bool,
}

impl Output {
    /// Changes no file that exists. `-` is the standard error.
    pub fn open(path: &Path, format: Format) -> Result<Self> {
        let refusal = |why: io::Error| error!(InvalidArgument, "cannot write the trace to {path:?}: {why}");
        let (is_stderr, is_new) = (path.as_os_str() == "-", path.symlink_metadata().is_err());
        let file = if is_stderr {
            io::stderr().as_fd().try_clone_to_owned().map(File::from)
        } else {
            OpenOptions::new().write(true).create(true).truncate(false).open(path)
        };
        let file = file.map_err(refusal)?;
        let is_regular = !is_stderr && file.metadata().map_err(refusal)?.is_file();
        // A file system without locks is no reason to refuse.
        if is_regular && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(error!(
                InvalidArgument,
                "cannot write the trace to {path:?}: another output or process is using that file; \
                 give each its own, for instance with %p, which stands for the process id"
            ));
        }
        Ok(Self {
            path: path.into(),
            format,
            file,
            is_regular,
            is_new: is_new && is_regular,
            is_written: false,
        })
    }

    /// Its path, unless it is a pipe or a terminal.
    pub fn regular_path(&self) -> Option<&Path> {
        self.is_regular.then_some(&self.path)
    }

    /// Whether [`Self::write`] would do anything. A stream is written once, at the end.
    pub fn is_due(&self, is_last: bool) -> bool {
        self.is_regular || is_last && !self.is_written
    }

    pub fn write(&mut self, model: &Model, is_last: bool) -> Result<()> {
        if self.is_due(is_last) {
            (self.is_new, self.is_written) = (false, true);
            self.replace_contents(model).map_err(|why| self.failure(&why))?;
        }
        Ok(())
    }

    fn replace_contents(&mut self, model: &Model) -> io::Result<()> {
        if self.is_regular {
            self.file.set_len(0)?;
            self.file.rewind()?;
        }
        let mut out = BufWriter::with_capacity(1 << 16, &self.file);
        (self.format)(model, &mut out)?;
        out.flush()
    }

    fn failure(&self, why: &io::Error) -> Error {
        error!(OutOfResources, "cannot write the trace to {:?}: {why}", self.path)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        RECORDED_TO
            .iter()
            .for_each(|place| _ = place.compare_exchange(self.file.as_raw_fd(), -1, Relaxed, Relaxed));
        // Neither failure leaves anything to do. A child could keep the lock if the file were only closed.
        if self.is_new {
            let _ = std::fs::remove_file(&self.path);
        }
        if self.is_regular {
            let _ = self.file.unlock();
        }
    }
}
