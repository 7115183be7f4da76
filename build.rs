//! Link flags of the shared library.

/// Goes up only when a program linked against an earlier `libtutti.so` would stop working.
const ABI_VERSION: u32 = 0;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtutti.so.{ABI_VERSION}");
    // Thread-exit and fork handlers point into the library, so `dlclose` must leave it mapped.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
