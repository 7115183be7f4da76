//! Where a running task has one of its arrays.

use super::layout::{Indices, Packing, Span};
use super::managed::{Managed, Options};
use super::need::{Need, Use};
use super::view::Array;
use crate::device::Memory;
use crate::error::{Result, ensure, error};
use crate::executor::Executor;
use crate::sync::Arc;

pub struct Location<'a> {
    pub(super) one: &'a Use,
    pub(super) array: &'a Managed,
    pub(super) need: Option<&'a Need>,
    /// Of its first element.
    pub address: usize,
}

impl Location<'_> {
    pub fn slot(&self) -> u32 {
        self.one.slot.into()
    }

    #[inline(always)]
    pub(super) fn packing(&self) -> Packing {
        self.need.map_or(Packing::ORIGINAL, |need| need.packing)
    }

    /// Writes its extents and its strides, for a body that takes it to have such elements and so many dimensions.
    #[inline(always)]
    pub fn write_shape(
        &self,
        (element_size, rank): (u64, usize),
        out: (&mut Indices, &mut Indices),
    ) -> Result<()> {
        let (&Self { array, one, .. }, packing) = (self, self.packing());
        if !array.layout.is_of_type(element_size, rank) || one.span.len() == 0 || array.is_token() {
            return write_other_shape(array, (one.span, packing), (element_size, rank), out);
        }
        array.layout.write_shape(one.span, packing, out);
        Ok(())
    }

    /// Some memory, and the offset in it and the size of the bytes from the first element to the last.
    pub fn memory(&self) -> (Arc<Memory>, usize, usize) {
        let Self { one, array, need, address } = *self;
        let on_device =
            need.and_then(|need| Some(array.lock().copies().buffer(need.pinned?)?.memory.clone()));
        let memory = on_device.unwrap_or_else(|| array.host.clone());
        let (offset, reach) = (address - memory.address(), array.layout.reach_in(self.packing(), one.span));
        (memory, offset, if array.is_token() { 0 } else { reach })
    }

    /// An array of its own in this memory, which the caller ends before the task does.
    pub fn delegate(&self, executor: &Arc<Executor>) -> Result<Arc<Array>> {
        let Self { one, array, .. } = *self;
        ensure!(!array.is_token(), InvalidArgument, "cannot delegate {array}: it holds no data");
        let is_read_only = !one.mode.writes() && !one.mode.is_private();
        let options = Options { is_read_only, ..Options::within(format!("the delegated part of {array}")) };
        let (memory, offset, _) = self.memory();
        let own = Array::adopt(
            executor,
            (&memory, offset),
            array.layout.of_tile(one.span, self.packing()),
            options,
        )?;
        let operator = array.lock().operator().cloned();
        if let Some((own, operator)) = own.managed().zip(operator) {
            own.lock().cold().operator = Some(operator);
        }
        Ok(own)
    }
}

#[inline(never)]
fn write_other_shape(
    array: &Managed,
    (span, packing): (Span, Packing),
    (element_size, rank): (u64, usize),
    (extents, strides): (&mut Indices, &mut Indices),
) -> Result<()> {
    ensure!(!array.is_token(), InvalidArgument, "there is no view of {array}: it holds no data");
    let shape = (array.layout.view(span, packing, element_size, rank)).map_err(|why| {
        error!(InvalidArgument, "there is no such view of {array}: it has {}", why.message())
    })?;
    (*extents, *strides) = (shape.extents, shape.strides);
    Ok(())
}
