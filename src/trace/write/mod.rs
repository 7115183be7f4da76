//! The three forms of a trace, and the text in them.

mod graph;
mod summary;
mod timeline;

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter};

pub use self::graph::graph;
pub use self::summary::summary;
pub use self::timeline::timeline;
use super::model::Model;

type Out<'a> = BufWriter<&'a File>;
pub type Format = fn(&Model, &mut Out) -> io::Result<()>;

/// Nanoseconds, in the unit that suits them.
struct Time(u128);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let unit =
            [(1e9, "s"), (1e6, "ms"), (1e3, "us")].into_iter().find(|(size, _)| self.0 as f64 >= *size);
        match unit {
            Some((size, name)) => write!(f, "{:.2} {name}", self.0 as f64 / size),
            None => write!(f, "{} ns", self.0),
        }
    }
}
