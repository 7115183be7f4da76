//! Environment variables. They name programs, libraries and files, so a privileged process has none.

use std::ffi::OsString;

use crate::error::{Result, error};

/// Nothing if it is not set, or is empty.
pub fn variable(name: &str) -> Option<OsString> {
    // SAFETY: `getauxval` only reads.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|value| !value.is_empty() && !is_privileged)
}

/// A variable as `parse` reads it. `expected` finishes "set it to ...".
pub fn parsed<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(text) = variable(name) else { return Ok(None) };
    let value = text.to_str().map(str::trim).and_then(parse);
    value
        .map(Some)
        .ok_or_else(|| error!(InvalidArgument, "{name} is '{}'; set it to {expected}", text.display()))
}

pub fn bytes(name: &str) -> Result<Option<u64>> {
    parsed(name, "a number of bytes", |text| text.parse().ok())
}
