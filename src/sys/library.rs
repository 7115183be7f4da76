//! Shared libraries that are opened at run time.

use std::ffi::{CStr, OsStr, c_void};
use std::fs::File;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::Library;
use libloading::os::unix::{RTLD_LOCAL, RTLD_NOW};

use super::files::Scratch;
use crate::error::{Result, error};
use crate::sync::{AtomicU64, Ordering::Relaxed};

/// What the dynamic loader said, which libloading keeps one level down.
pub fn loader_message(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// Loads a private copy, so that nothing can change between checking the bytes and running them.
///
/// # Safety
/// The library's initialisers may be run.
pub unsafe fn load_copy(binary: &[u8]) -> Result<Library> {
    // The loader takes a path that it has seen for the library that it loaded then.
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = SERIAL.fetch_add(1, Relaxed);
    // SAFETY: the caller's contract.
    let open =
        |path: &Path| unsafe { libloading::os::unix::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
    if let Some(loaded) = in_memory(binary, serial).and_then(|(_file, path)| open(&path).ok()) {
        return Ok(loaded.into());
    }
    let scratch = Scratch::new()?;
    open(&scratch.write(&format!("{serial}.so"), binary)?).map(Into::into).map_err(|cause| {
        error!(Unsupported, "{}; set TMPDIR to a folder that allows code", loader_message(&cause))
    })
}

/// A file that needs no folder, writable or executable, and a path that is good while it is open.
fn in_memory(binary: &[u8], serial: u64) -> Option<(File, PathBuf)> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"tutti-kernel".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new.
    let mut file = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) })?;
    file.write_all(binary).ok()?;
    // A debugger would look for /proc/self in its own process. The padding spells out the serial.
    let process = std::fs::canonicalize("/proc/self").ok()?;
    let padding = format!("{serial:b}").replace('1', "./").replace('0', "//");
    Some((file, format!("{}/fd/{padding}{descriptor}", process.display()).into()))
}

/// The library that holds `address`.
pub fn file_of(address: *const c_void) -> Option<PathBuf> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: on success `found` is initialised, and its name is a C string.
    unsafe {
        (libc::dladdr(address, found.as_mut_ptr()) != 0)
            .then(|| OsStr::from_bytes(CStr::from_ptr(found.assume_init().dli_fname).to_bytes()).into())
    }
}
