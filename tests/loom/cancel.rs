//! A group's cancellation against nested groups that remember having found none.

use crate::real::cancel_flag::CancelFlag;
use crate::sync::{Arc, AtomicBool, AtomicU64, Ordering::*};
use crate::{check, spawn};

#[derive(Default)]
struct Nest {
    count: AtomicU64,
    /// From the outermost inwards.
    flags: [CancelFlag; 3],
    unrelated: CancelFlag,
    has_cancelled: AtomicBool,
}

impl Nest {
    fn is_cancelled(&self, depth: usize) -> bool {
        let (flag, around) = (&self.flags[depth], &self.flags[..=depth]);
        !flag.is_up_to_date(&self.count) && flag.look(&self.count, || around.iter().any(CancelFlag::is_set))
    }

    fn cancel(&self, depth: usize) {
        assert!(self.flags[depth].set(&self.count));
        self.has_cancelled.store(true, Release);
    }
}

#[test]
fn a_look_that_races_with_a_cancellation_does_not_hide_it() {
    check(3, || {
        let nest = Arc::<Nest>::default();
        // So that the members have cause to look.
        nest.unrelated.set(&nest.count);
        let member = |nest: &Nest| {
            let must_see = nest.has_cancelled.load(Acquire);
            assert!(nest.is_cancelled(1) || !must_see);
        };
        let threads = [spawn(&nest, member), spawn(&nest, member)];
        nest.cancel(0);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!(nest.is_cancelled(1));
    });
}

#[test]
fn a_group_that_is_nested_during_a_cancellation_learns_of_it() {
    check(3, || {
        let nest = Arc::<Nest>::default();
        nest.unrelated.set(&nest.count);
        let threads = [
            spawn(&nest, |nest| nest.flags[2].nest_in(Some(&nest.flags[1]), &nest.count)),
            spawn(&nest, |nest| _ = nest.is_cancelled(1)),
        ];
        nest.cancel(0);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!(nest.is_cancelled(2));
    });
}

#[test]
fn a_cancellation_does_not_spread_outwards() {
    check(3, || {
        let nest = Arc::<Nest>::default();
        let member = spawn(&nest, |nest| assert!(!nest.is_cancelled(0)));
        nest.cancel(1);
        member.join().unwrap();
        assert_eq!([0, 1, 2].map(|depth| nest.is_cancelled(depth)), [false, true, true]);
    });
}
