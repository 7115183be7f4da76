//! The release number.

use std::ffi::c_char;

/// The version of the library that is loaded, as "major.minor.patch". It lasts as long as the process.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
