//! Reading the kernel's small text files. One that is missing or malformed reads as nothing.

use std::path::Path;
use std::str::FromStr;

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

/// A list such as "0-3,8" of numbers below `limit`, in order.
pub fn list(path: impl AsRef<Path>, limit: usize) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for range in text(path)?.split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        numbers.extend((last < limit).then_some(first..=last)?);
    }
    numbers.sort_unstable();
    Some(numbers)
}

/// Writes ordered numbers as [`list`] reads them, or as "none".
pub fn format_list(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|before, after| before + 1 == *after).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    if numbers.is_empty() { "none".into() } else { runs.collect::<Vec<_>>().join(",") }
}
