//! Arrays that tasks read and write, and their slices and tiles.
//!
//! The host moves a *declared* array itself, and `tracker` only knows where it is. A *managed* one has a lock of
//! its own, over its `order`, which gives tasks their edges, and its `copies` on devices. Both are `ranges` over its
//! `layout`. What `unusual` adds to a spawn serves the modes beyond reading and writing.

mod acquire;
mod combination;
mod copies;
mod eviction;
mod extras;
mod footprint;
mod layout;
mod location;
mod locks;
mod managed;
mod mode;
mod need;
mod operator;
mod order;
mod ranges;
mod reduction;
mod residents;
mod routes;
mod search;
mod spawn;
mod staging;
mod tracker;
mod transfer;
mod unordered;
mod unusual;
mod upload;
mod users;
mod uses;
mod view;

pub use self::acquire::DropHooks;
pub use self::extras::{Extras, SpareExtras};
pub use self::footprint::{Covering, Footprint, Positions, cover};
pub use self::layout::{Layout, MAX_RANK, Number, Shape};
pub use self::location::Location;
pub use self::managed::Options;
pub use self::mode::Mode;
pub use self::operator::Operator;
pub use self::routes::Routing;
pub use self::spawn::LockedArrays;
pub use self::staging::{Devices, Staging};
pub use self::tracker::tracked_bytes;
pub use self::unusual::Inference;
pub use self::upload::Upload;
pub use self::uses::{Released, Uses};
pub use self::view::{Access, AccessRef, AccessRole, Array, AsAccess};
