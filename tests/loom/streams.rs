//! A CPU stream's progress against its watchers.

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
