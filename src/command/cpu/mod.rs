//! The CPU back end, which simulated devices share.
//!
//! A program is linked into flat code, in which a chain of commands is a straight run and a loop is a jump.
//! Only where the graph forks or joins does a thread touch anything that is shared.

mod code;
mod lane;
mod link;
mod machine;

pub use self::lane::{Lane, Place};
pub use self::machine::Executable;
