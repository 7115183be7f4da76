//! Stand-ins for the headers that ordinary kernels include, so that one source serves both back ends.

use super::text::line_directive;

const BASICS: &str = "#include <tutti_basics.h>\n";
pub const HOST: &str = "#include <tutti_host.h>\n";
const CUB: &str = "#include <tutti_cub.h>\n";

/// What only these headers include.
const PARTS: [(&str, &str); 4] = [
    ("tutti_host.h", include_str!("host.h")),
    ("tutti_cub.h", include_str!("cub.h")),
    ("tutti_basics.h", include_str!("basics.h")),
    ("tutti_narrow_float.h", include_str!("narrow_float.h")),
];

const OWN: [(&str, &str); 12] = [
    ("tutti/view.hpp", include_str!("../../../include/tutti/view.hpp")),
    ("cub/block/block_reduce.cuh", CUB),
    ("cub/block/block_scan.cuh", CUB),
    ("cub/cub.cuh", CUB),
    ("cub/warp/warp_reduce.cuh", CUB),
    ("cub/warp/warp_scan.cuh", CUB),
    ("cooperative_groups.h", include_str!("cooperative_groups.h")),
    ("cooperative_groups/reduce.h", "#include <cooperative_groups.h>\n"),
    ("cooperative_groups/scan.h", "#include <cooperative_groups.h>\n"),
    ("cuda_bf16.h", include_str!("cuda_bf16.h")),
    ("cuda_fp16.h", include_str!("cuda_fp16.h")),
    // Its users are refused where they stand, so the other kernels of a file still compile.
    ("mma.h", "#include <cuda_fp16.h>\nnamespace nvcuda { namespace wmma {} }\n"),
];

/// The CPU's prelude declares what these would, in a fraction of the time.
const COMMON: &str = "assert.h cassert cuda.h cuda_runtime.h cuda_runtime_api.h device_functions.h \
    device_launch_parameters.h math.h math_constants.h math_functions.h vector_functions.h vector_types.h";

/// NVRTC has no C library, and no C++ library.
const C_LIBRARY: &str = "cfloat cinttypes climits cmath cstddef cstdint cstdio cstdlib cstring float.h inttypes.h \
    limits.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h";
const CPP_LIBRARY: &str = "algorithm limits type_traits utility";

/// What only the host's half of a file uses, which is left out. A name that ends in a slash is a whole folder.
const HOST_LIBRARIES: &str = "EGL/ GL/ any arpa/ array atomic bits/ bitset cctype cerrno cfenv charconv \
    clocale codecvt complex csignal cstdarg ctime ctype.h cudaEGL.h cudaGL.h cudaProfiler.h cuda/functional cuda/std/functional cuda_fp4.h \
    cuda_fp8.h cuda_gl_interop.h cuda_profiler_api.h cudnn.h cufft.h curand.h cusparse.h cwchar deque dirent.h \
    dlfcn.h endian.h errno.h error.h exception fcntl.h features.h fenv.h forward_list functional getopt.h glob.h \
    initializer_list ios iosfwd istream iterator libgen.h linux/ list locale locale.h malloc.h map memory \
    memory.h mpi.h mutex nccl.h netinet/ new numeric nvToolsExt.h nvml.h nvtx3/ omp.h optional ostream poll.h \
    pthread.h queue ratio sched.h semaphore.h set shared_mutex signal.h sstream stack stdarg.h stdexcept \
    streambuf string string_view strings.h sys/ system_error thrust/ time.h tuple typeinfo unistd.h \
    unordered_map unordered_set variant vector";
/// The same, but these are slow to compile or need the host, and no header that a kernel could use includes them.
const HEAVY: &str = "chrono condition_variable execution filesystem fstream future iomanip iostream random \
    regex thread thrust/copy.h thrust/device_ptr.h thrust/device_vector.h thrust/execution_policy.h \
    thrust/fill.h thrust/for_each.h thrust/host_vector.h thrust/reduce.h thrust/scan.h thrust/sequence.h \
    thrust/sort.h thrust/transform.h valarray";
const CUBLAS: &str = "cublas.h cublasLt.h cublas_v2.h";

/// A name and a text.
pub type Header = (&'static str, String);

/// The stand-ins that take the place of any header of the same name, such as the toolkit's.
pub fn for_cpu() -> impl Iterator<Item = Header> {
    let own = PARTS.into_iter().chain(OWN).map(|(name, text)| {
        (
            name,
            [
                if name.starts_with("tutti") { "" } else { BASICS },
                &line_directive(&format!("<{name}>"), 1),
                text,
            ]
            .concat(),
        )
    });
    own.chain(all(COMMON, BASICS))
}

pub fn for_cuda() -> impl Iterator<Item = Header> {
    for_cpu().chain(all(C_LIBRARY, BASICS)).chain(all(CPP_LIBRARY, include_str!("std.h")))
}

/// For a file that has host code: the stand-in for one of its headers.
pub fn for_host_code(name: &str) -> Option<&'static str> {
    let is_it = |known: &str| known == name || known.ends_with('/') && name.starts_with(known);
    if CUBLAS.split(' ').any(is_it) {
        // cuBLAS brings the 16-bit types with it.
        return Some("#include <cuda_bf16.h>\n");
    }
    ((is_always_replaced(name) || HOST_LIBRARIES.split(' ').any(is_it))
        && !name.contains("..")
        && !name.ends_with('/'))
    .then_some(HOST)
}

/// Whether that stand-in is to be used even where a folder has the header.
pub fn is_always_replaced(name: &str) -> bool {
    HEAVY.split(' ').any(|known| known == name)
}

/// Whether a stand-in is needed by a file that includes `names`.
pub fn is_needed(name: &str, is_included: impl Fn(&str) -> bool) -> bool {
    let has_own = || OWN.iter().map(|(name, _)| *name).chain(CUBLAS.split(' ')).any(&is_included);
    is_included(name)
        || matches!(name, "tutti_basics.h" | "tutti_host.h")
        || PARTS.iter().chain(&OWN).any(|(own, _)| *own == name) && has_own()
}

fn all(names: &'static str, text: &'static str) -> impl Iterator<Item = Header> {
    names.split(' ').map(move |name| (name, text.to_owned()))
}
