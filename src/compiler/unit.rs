//! What the back ends take, and what they give.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::cache::KeyBuilder;
use super::headers;
use super::text::includes::{Includes, depends_on_the_clock};
use super::text::line_directive;
use crate::error::{Error, error};

/// A group after lowering: CUDA C++ source, and the kernels that are wanted of it.
#[derive(Clone)]
pub struct Unit {
    pub name: String,
    pub source: String,
    /// Expressions, such as `reduce<float>`.
    pub kernels: Vec<String>,
    pub defines: Vec<String>,
    /// Absolute.
    pub include_paths: Vec<PathBuf>,
    pub cpu_options: Vec<String>,
    pub cuda_options: Vec<String>,
    pub includes: Includes,
    /// It was written for nvcc, and what is not marked for the device is left out.
    pub has_host_code: bool,
    /// It may have variables that outlive a launch, which all its kernels must share.
    pub has_variables: bool,
}

impl Unit {
    /// A form of the source, such that messages give the group's name and the user's lines.
    pub fn located(&self, source: &str) -> String {
        let start = line_directive(&self.name, 1);
        let implied = if self.has_host_code { start.clone() + headers::HOST } else { String::new() };
        [&implied, &start, source].concat()
    }

    /// The names and texts of the headers that stand in for the host's libraries.
    pub fn host_stand_ins(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let names = self.includes.names.iter().filter(|_| self.has_host_code);
        let replaced = names.filter(|(name, found)| found.is_empty() || headers::is_always_replaced(name));
        replaced.filter_map(|(name, _)| Some((name.as_str(), headers::for_host_code(name)?)))
    }

    /// Whether the code depends on nothing but what `identify` covers, when compiled with `options`.
    pub fn is_reproducible(&self, options: &[String]) -> bool {
        // Any other option might name a file.
        const PLAIN: &str = "-O -g -m -D -U -std --std -w -G -lineinfo -f --f -use_fast --use_fast -prec --prec \
            -maxrreg --maxrreg -restrict --restrict -default-device --device-as -extra-device --extra-device \
            -Wall -Wextra -Wno- -Werror";
        let is_plain = |option: &String| {
            PLAIN.split(' ').any(|prefix| option.starts_with(prefix))
                && !["/", "profile", "plugin"].iter().any(|part| option.contains(part))
        };
        !self.includes.is_partial
            && options.iter().all(is_plain)
            && !self.defines.iter().chain(options).any(|text| depends_on_the_clock(text))
    }

    /// Whether a header has changed since lowering.
    pub fn is_outdated(&self) -> bool {
        !self.includes.names.is_empty() && self.includes != Includes::of(&self.source, &self.include_paths)
    }

    pub fn identify(&self, key: &mut KeyBuilder) {
        key.add_list([&self.name, &self.source].iter());
        key.add_list(self.kernels.iter());
        key.add_list(self.defines.iter());
        key.add_list(self.include_paths.iter().map(|path| path.as_os_str().as_encoded_bytes()));
        key.add_list(self.includes.files.keys().map(|path| path.as_os_str().as_encoded_bytes()));
        key.add_list(self.includes.files.values());
    }
}

/// A compiler ran, and did not accept the source.
pub struct Refusal {
    pub source: String,
    pub log: String,
    /// One line.
    pub cause: Option<String>,
}

/// How long one unit may take for one target.
pub struct TimeLimit {
    start: Instant,
    length: Duration,
}

impl TimeLimit {
    pub fn from_now(length: Duration) -> Self {
        Self { start: Instant::now(), length }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.start.checked_add(self.length)
    }

    pub fn passed(&self, compiler: impl Display) -> Error {
        let length = self.length;
        error!(
            CompileFailed,
            "{compiler} was stopped after {length:?}; tutti_compiler_options.timeout_ns sets that limit"
        )
    }
}
