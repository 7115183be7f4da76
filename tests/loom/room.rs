//! A copy of an array against a task's promise, on one device.

use crate::real::room::Room;
use crate::sync::Arc;
use crate::{check, spawn};

#[test]
fn a_copy_and_a_promise_that_do_not_fit_together_do_not_both_go_ahead() {
    check(3, || {
        let room = Arc::new(Room::new(3));
        let planner = spawn(&room, |room| room.promise(2));
        let (cached, unhindered) = (room.cache(2), planner.join().unwrap());
        assert!(!(cached && unhindered));
        assert_eq!(room.is_overfull(), cached);
    });
}
