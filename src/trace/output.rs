//! The files of a trace. They are opened at its start, so that a bad path is an error then.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::model::Model;
use super::write::Format;
use crate::error::{Error, Result, error};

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
        // Neither failure leaves anything to do. A forked child would keep the lock if the file were only closed.
        if self.is_new {
            let _ = std::fs::remove_file(&self.path);
        }
        if self.is_regular {
            let _ = self.file.unlock();
        }
    }
}
