//! A CPU stream's progress against its watchers, and a kernel's blocks against its helpers.

use loom::cell::UnsafeCell;

use crate::real::pieces::Pieces;
use crate::real::progress::Progress;
use crate::sync::Arc;
use crate::{check, spawn};

#[test]
fn each_watcher_is_told_once_and_as_soon_as_its_step_is_over() {
    check(3, || {
        let progress = Arc::new(Progress::new());
        let watchers =
            [2, 1].map(|position| spawn(&progress, move |progress| progress.watch(position, position)));
        let mut told = Vec::new();
        for step in 1..=2 {
            if progress.advance() {
                progress.take_due(|position| {
                    assert_eq!(position, step);
                    told.push(position);
                });
            }
        }
        told.extend(watchers.into_iter().filter_map(|watcher| watcher.join().unwrap()));
        told.sort_unstable();
        assert_eq!(told, [1, 2]);
    });
}

/// A loop of two indices. Loom checks that each use of a cell is ordered with the others.
#[derive(Default)]
struct Loop {
    pieces: Pieces,
    cells: [UnsafeCell<u32>; 2],
}

// SAFETY: loom checks it.
unsafe impl Sync for Loop {}

impl Loop {
    fn work(&self) {
        let mut finished = 0;
        while let Some(piece) = self.pieces.take(2) {
            // SAFETY: loom checks it.
            self.cells[piece.start as usize].with_mut(|cell| unsafe { *cell += 1 });
            finished += piece.end - piece.start;
        }
        if finished > 0 {
            self.pieces.finish(finished);
        }
    }
}

#[test]
fn a_late_helper_joins_whichever_loop_is_open() {
    check(3, || {
        let shared = Arc::new(Loop::default());
        let helper = spawn(&shared, Loop::work);
        for _ in 0..2 {
            // SAFETY: loom checks it.
            shared.cells.iter().for_each(|cell| cell.with_mut(|cell| unsafe { *cell = 0 }));
            shared.pieces.open(2);
            shared.work();
            while !shared.pieces.is_finished() {
                loom::thread::yield_now();
            }
            // SAFETY: loom checks it.
            assert!(shared.cells.iter().all(|cell| cell.with(|cell| unsafe { *cell }) == 1));
        }
        helper.join().unwrap();
    });
}
