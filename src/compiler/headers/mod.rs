//! Stand-ins for the headers that ordinary kernels include, so that one source serves both back ends.

const BASICS: &str = include_str!("basics.h");

/// The CPU's prelude declares what these would, in a fraction of the time.
const COMMON: [&str; 11] = [
    "assert.h",
    "cassert",
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_functions.h",
    "device_launch_parameters.h",
    "math.h",
    "math_functions.h",
    "vector_functions.h",
    "vector_types.h",
];

/// NVRTC has no C library.
const C_LIBRARY: [&str; 15] = [
    "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio", "cstdlib", "cstring", "float.h",
    "limits.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h",
];

/// Names and texts.
pub fn for_cpu() -> impl Iterator<Item = (&'static str, &'static str)> {
    let groups = ("cooperative_groups.h", include_str!("cooperative_groups.h"));
    COMMON.into_iter().map(|name| (name, BASICS)).chain([groups])
}

pub fn for_cuda() -> impl Iterator<Item = (&'static str, &'static str)> {
    for_cpu().chain(C_LIBRARY.into_iter().map(|name| (name, BASICS)))
}
