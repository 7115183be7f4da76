//! Seeded mutations.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Pieces that mean something to a reader, one to a `|`.
const WORDS: &str = "(|)|{|}|[|]|<|>|>>|;|,|*|&|=|+=|++|::|.|?|:|\"|'|\\|\\\n|\n|/*|*/|//|#|R\"x(|)x\"|\u{e9}|\0|1e+|0|\
    99999999999999999999|\n#include |if |else |for |while |do |return |const |auto |extern |volatile |asm |\
    typedef |using |template <|operator|decltype|__shared__ |__global__ |__syncthreads();|threadIdx.x|float |\
    index|min(|(int)|.param |.b8 |.u0 ";

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (bits ^ bits >> 31) as usize % bound
    }

    fn range(&mut self, length: usize) -> std::ops::Range<usize> {
        let (start, longest) = (self.below(length + 1), 1 << self.below(7));
        start..length.min(start + self.below(longest))
    }

    fn mutate(&mut self, input: &mut Vec<u8>, other: &[u8]) {
        let range = self.range(input.len());
        let replacement = match self.below(6) {
            0 => Vec::new(),
            1 => input[range.clone()].iter().map(|byte| byte ^ 1 << self.below(8)).collect(),
            2 => input[range.clone()].repeat(2 + self.below(8)),
            3 => other[self.range(other.len())].to_vec(),
            4 if self.below(8) == 0 => return input.truncate(range.start),
            _ => WORDS.split('|').nth(self.below(WORDS.split('|').count())).unwrap_or_default().into(),
        };
        input.splice(range, replacement);
    }
}

/// Calls `check` with mutations of `samples`, and shows the input if it panics.
pub fn fuzz(samples: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8])) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (seed, rounds) = (setting("TUTTI_FUZZ_SEED", 1), setting("TUTTI_FUZZ_ROUNDS", 1000));
    let mut random = Random(seed);
    for round in 0..rounds {
        let mut input = samples[random.below(samples.len())].as_ref().to_vec();
        for _ in 0..=random.below(4) {
            let other = samples[random.below(samples.len())].as_ref();
            random.mutate(&mut input, other);
        }
        let passed = catch_unwind(AssertUnwindSafe(|| check(&input))).is_ok();
        assert!(passed, "seed {seed}, round {round}: {}", input.escape_ascii());
    }
}
