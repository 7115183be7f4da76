//! A host's own Rust library, which brings a second copy of Rust's runtime into the program.

#[unsafe(no_mangle)]
pub extern "C" fn other_library_catches_a_panic() -> bool {
    std::panic::catch_unwind(|| panic!("caught")).is_err()
}
