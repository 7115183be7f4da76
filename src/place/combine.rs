//! The body of the task that ends a reduction.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::node::Node;
use crate::error::Error;
use crate::executor::Context;
use crate::tsan;

/// # Safety
/// It is called as the body of a task whose one access combines.
pub unsafe extern "C" fn combine(_: *mut c_void, context: *mut c_void) -> i32 {
    // SAFETY: every body gets a context.
    let (context, _library) = (unsafe { &*context.cast::<Context>() }, tsan::enter());
    let combination = Node::of(context.task()).and_then(|mut node| node.extras.as_mut()?.combination.take());
    // SAFETY: the task has waited for the members, and writes the array on the CPU.
    let run = AssertUnwindSafe(|| combination.map_or(Ok(()), |combination| unsafe { combination.run() }));
    let outcome = catch_unwind(run).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
    outcome.map_err(|why| context.set_reason(why.message())).is_err().into()
}
