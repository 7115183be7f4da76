//! Transfers in stages. A fence ends a stage, and within one they may run in any order.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::Transfer;
use super::transfer::{Source, Span};
use crate::error::{Error, Result, ensure, error};
use crate::tuning::MAX_BATCH_ENTRIES;

pub enum Entry {
    Transfer(Transfer),
    Fence,
}

#[derive(Default)]
pub struct Batch {
    /// None is empty.
    transfers: SmallVec<[Transfer; 1]>,
    /// Where the host listed each transfer. Empty if it submitted one by itself.
    positions: Vec<usize>,
    /// None is empty.
    stages: SmallVec<[Range<usize>; 1]>,
}

/// One range that an entry reads or writes.
struct Access {
    span: Span,
    position: usize,
    writes: bool,
}

impl Batch {
    pub(super) fn of(transfer: Transfer) -> Self {
        if transfer.bytes() == 0 {
            return Self::default();
        }
        Self { transfers: smallvec![transfer], positions: Vec::new(), stages: smallvec![0..1; 1] }
    }

    /// Checks every entry, and that the result cannot depend on the order within a stage.
    pub fn new(entries: impl ExactSizeIterator<Item = Result<Entry>>) -> Result<Self> {
        let count = entries.len();
        ensure!(
            count <= MAX_BATCH_ENTRIES,
            InvalidArgument,
            "a batch of {count} entries is over the limit of {MAX_BATCH_ENTRIES}"
        );
        let (mut batch, mut accesses) = (Self::default(), Vec::new());
        ensure!(
            batch.transfers.try_reserve_exact(count).is_ok()
                && batch.positions.try_reserve_exact(count).is_ok()
                && accesses.try_reserve_exact(2 * count).is_ok(),
            OutOfResources,
            "out of memory for a batch of {count} entries"
        );
        for (position, entry) in entries.enumerate() {
            match entry.map_err(|error| in_entry(position, &error))? {
                Entry::Fence => batch.end_stage(&mut accesses)?,
                Entry::Transfer(transfer) if transfer.bytes() == 0 => {}
                Entry::Transfer(transfer) => {
                    let access = |start: *const u8, writes| {
                        let span = Span { start: start.addr(), end: start.addr() + transfer.bytes() };
                        Access { span, position, writes }
                    };
                    accesses.push(access(transfer.destination(), true));
                    if let Source::Memory(source) = transfer.source() {
                        accesses.push(access(source, false));
                    }
                    batch.transfers.push(transfer);
                    batch.positions.push(position);
                }
            }
        }
        batch.end_stage(&mut accesses)?;
        Ok(batch)
    }

    fn end_stage(&mut self, accesses: &mut Vec<Access>) -> Result<()> {
        refuse_races(accesses)?;
        accesses.clear();
        let stage = self.stages.last().map_or(0, |last| last.end)..self.transfers.len();
        self.stages.extend((!stage.is_empty()).then_some(stage));
        Ok(())
    }

    pub(super) fn transfers(&self) -> &[Transfer] {
        &self.transfers
    }

    /// Ranges of [`Self::transfers`], in order.
    pub(super) fn stages(&self) -> &[Range<usize>] {
        &self.stages
    }

    pub(super) fn bytes(&self) -> usize {
        self.transfers.iter().map(Transfer::bytes).fold(0, usize::saturating_add)
    }

    /// What messages call the batch's task.
    pub(super) fn name(&self) -> String {
        match (&self.transfers[..], &self.positions[..]) {
            ([transfer], []) => transfer.to_string(),
            _ => format!("transfer of {} bytes", self.bytes()),
        }
    }

    /// Makes `error` say which entry it is about.
    pub(super) fn with_entry(&self, transfer: usize, error: Error) -> Error {
        match self.positions.get(transfer) {
            Some(&position) => in_entry(position, &error),
            None => error,
        }
    }
}

fn in_entry(position: usize, error: &Error) -> Error {
    error.context(format_args!("entry {position} of the batch"))
}

fn refuse_races(accesses: &mut [Access]) -> Result<()> {
    accesses.sort_unstable_by_key(|access| access.span.start);
    // Of those that start earlier, the access and the write that reach furthest.
    let (mut furthest, mut furthest_write) = (None::<&Access>, None);
    for access in &*accesses {
        let rival = if access.writes { furthest } else { furthest_write };
        if let Some(rival) = rival.filter(|rival| rival.span.end > access.span.start) {
            let (first, second) =
                if rival.position < access.position { (rival, access) } else { (access, rival) };
            let role = |access: &Access| if access.writes { "destination" } else { "source" };
            let (own, other) = (role(second), role(first));
            let error = error!(
                InvalidArgument,
                "the {own} {} overlaps the {other} {} of entry {}; put a fence between them",
                second.span,
                first.span,
                first.position
            );
            return Err(in_entry(second.position, &error));
        }
        if furthest.is_none_or(|furthest| furthest.span.end < access.span.end) {
            furthest = Some(access);
        }
        if access.writes {
            furthest_write = Some(access);
        }
    }
    Ok(())
}
