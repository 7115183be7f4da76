//! Files and folders that no other user can change, and files that are in use.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, error};

pub fn is_private(file: &Metadata) -> bool {
    // SAFETY: the call has no arguments and cannot fail.
    file.uid() == unsafe { libc::geteuid() } && file.mode() & 0o022 == 0
}

/// Opens a private, regular file to read it. The open file is judged, not its path, so whoever can write to a
/// folder above gains nothing.
pub fn open_private(path: &Path) -> Option<(File, Metadata)> {
    let file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()?;
    let metadata = file.metadata().ok().filter(|it| it.is_file() && is_private(it))?;
    Some((file, metadata))
}

/// Says that this process is writing the file, until it closes it or ends. Unlike with `flock`, a forked child has no
/// part in that. A file system without locks says nothing.
pub fn claim(file: &File) {
    lock_call(file, libc::F_SETLK);
}

/// Whether another process has [claimed](claim) it.
pub fn is_claimed(file: &File) -> bool {
    lock_call(file, libc::F_GETLK).is_some_and(|lock| i32::from(lock.l_type) != libc::F_UNLCK)
}

fn lock_call(file: &File, command: libc::c_int) -> Option<libc::flock> {
    // SAFETY: all zeros stand for the whole file, and both commands take a pointer to this type.
    unsafe {
        let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..std::mem::zeroed() };
        (libc::fcntl(file.as_raw_fd(), command, &raw mut lock) == 0).then_some(lock)
    }
}

/// A write beyond this many bytes would raise SIGXFSZ.
pub fn size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it writes `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

/// A temporary folder. It is removed, with all that is in it, when dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Result<Self> {
        let parent = super::env::variable("TMPDIR").and_then(|folder| std::path::absolute(folder).ok());
        let parent = parent.unwrap_or_else(|| "/tmp".into());
        let mut name = parent.join("tutti-XXXXXX\0").into_os_string().into_vec();
        // SAFETY: `name` is writable and ends with a zero.
        if unsafe { libc::mkdtemp(name.as_mut_ptr().cast()) }.is_null() {
            return Err(unwritable(&parent, &std::io::Error::last_os_error()));
        }
        name.pop();
        Ok(Self(OsString::from_vec(name).into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.0.join(name);
        let made = path.parent().filter(|_| name.contains('/')).map_or(Ok(()), std::fs::create_dir_all);
        made.and_then(|()| std::fs::write(&path, content)).map_err(|cause| unwritable(&self.0, &cause))?;
        Ok(path)
    }
}

fn unwritable(folder: &Path, cause: &std::io::Error) -> Error {
    error!(OutOfResources, "cannot write in {}: {cause}; set TMPDIR to another folder", folder.display())
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Nothing more can be done about a folder that will not go.
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
