//! Feeds mutated input to the code that reads a user's text or a cache entry.
//!
//! The modules under test are the library's own source files: through the C ABI, most of them are reached only
//! after a run of the C++ compiler. `TUTTI_FUZZ_ROUNDS` and `TUTTI_FUZZ_SEED` change the inputs.

mod cache;
mod mutate;
mod readers;

#[expect(dead_code, unused_imports, reason = "only the readers are used")]
#[path = "../../src"]
mod real {
    pub mod error;
    pub mod shield;
    pub mod sync;
    pub mod text;
    pub mod tsan;
    pub mod tuning;

    pub mod sys {
        pub mod env;
        pub mod files;
    }

    pub mod compiler {
        pub mod cache;
        pub mod code;
        pub mod lower;
        pub mod parameter;
        pub mod text;

        pub mod cpu {
            pub mod rewrite;
        }

        pub mod cuda {
            pub mod ptx;
        }
    }
}

use self::real::{compiler, error, shield, sync, sys, text, tsan, tuning};
