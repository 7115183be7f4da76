//! The deque: every entry that is pushed is taken exactly once.

use loom::thread::JoinHandle;

use crate::real::deque::{Deque, Owner};
use crate::{check, spawn};

fn steal(deque: &Deque, most: usize) -> Vec<u64> {
    let mut loot = vec![0; most];
    let count = deque.steal(&mut loot, |len| len);
    loot[..count].to_vec()
}

fn thief(owner: &Owner, most: usize) -> JoinHandle<Vec<u64>> {
    spawn(owner.deque(), move |deque| steal(deque, most))
}

fn push(owner: &Owner, entries: impl IntoIterator<Item = u64>) {
    entries.into_iter().for_each(|entry| assert!(owner.push(entry)));
}

/// What the owner and the thieves took, and what is left, are the entries from 1 to `last`.
fn account(
    owner: &Owner,
    mut taken: Vec<u64>,
    thieves: impl IntoIterator<Item = JoinHandle<Vec<u64>>>,
    last: u64,
) {
    taken.extend(thieves.into_iter().flat_map(|thief| thief.join().unwrap()));
    taken.extend(steal(owner.deque(), 8));
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(1..=last));
}

#[test]
fn pops_race_with_a_thief_that_takes_a_batch() {
    check(4, || {
        let owner = Owner::new(4);
        push(&owner, 1..=3);
        let thief = thief(&owner, 3);
        let taken = [owner.pop(), owner.pop()].into_iter().flatten().collect();
        account(&owner, taken, [thief], 3);
    });
}

#[test]
fn a_pop_and_a_push_reuse_the_place_that_two_thieves_want() {
    check(2, || {
        let owner = Owner::new(4);
        push(&owner, 1..=2);
        let thieves = [thief(&owner, 1), thief(&owner, 2)];
        let taken = Vec::from_iter(owner.pop());
        push(&owner, [3]);
        account(&owner, taken, thieves, 3);
    });
}

#[test]
fn the_ring_wraps_or_grows_under_a_thief() {
    check(3, || {
        let owner = Owner::new(2);
        push(&owner, [1]);
        let thief = thief(&owner, 2);
        push(&owner, 2..=4);
        account(&owner, Vec::new(), [thief], 4);
    });
}

#[test]
fn discarding_dead_entries_spares_the_live_one_below() {
    check(4, || {
        let owner = Owner::new(4);
        push(&owner, 1..=3);
        let thief = thief(&owner, 2);
        if owner.peek(1).is_some() {
            owner.discard(2);
        }
        push(&owner, [4]);
        let mut live = [thief.join().unwrap(), steal(owner.deque(), 8)].concat();
        live.retain(|entry| !(2..=3).contains(entry));
        assert_eq!(live, [1, 4]);
    });
}

#[test]
fn claiming_the_newest_entry_loses_no_other() {
    check(4, || {
        let owner = Owner::new(4);
        push(&owner, 1..=2);
        let thief = thief(&owner, 2);
        let claimed = owner.peek(0).and_then(|entry| owner.discard_claiming(|| Some(entry)));
        push(&owner, [3]);
        let mut taken = [Vec::from_iter(claimed), thief.join().unwrap(), steal(owner.deque(), 8)].concat();
        taken.sort_unstable();
        taken.dedup();
        assert_eq!(taken, [1, 2, 3]);
    });
}
