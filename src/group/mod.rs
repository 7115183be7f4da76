//! Tasks that are waited for together.

mod barrier;
mod space;

pub use barrier::Barrier;
pub use space::Space;
