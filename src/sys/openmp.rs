//! Seeing through OpenMP's binding. With `OMP_PROC_BIND`, it confines the main thread to one *place* before `main`.

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY};

use super::env;

/// The CPUs of all places, in order, if `cpus` are those of one.
pub fn widen(cpus: &[usize]) -> Option<Vec<usize>> {
    const BINDERS: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];
    BINDERS.into_iter().find_map(env::variable)?;
    // SAFETY: they are loaded already, so no initialiser runs.
    let open = |path| unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok();
    let mut libraries = [Library::this()].into_iter().chain(runtimes().into_iter().filter_map(open));
    let places =
        libraries.find_map(|library| places(&library).filter(|all| all.iter().any(|it| it == cpus)))?;
    let mut all = places.concat();
    all.sort_unstable();
    all.dedup();
    Some(all)
}

fn places(library: &Library) -> Option<Vec<Vec<usize>>> {
    // SAFETY: the signatures are the standard's, and each list has the room that was asked for.
    unsafe {
        let count = library.get::<unsafe extern "C" fn() -> c_int>(c"omp_get_num_places").ok()?;
        let size = library.get::<unsafe extern "C" fn(c_int) -> c_int>(c"omp_get_place_num_procs").ok()?;
        let list = library.get::<unsafe extern "C" fn(c_int, *mut c_int)>(c"omp_get_place_proc_ids").ok()?;
        let cpus_of = |place| {
            let mut ids = vec![0; size(place).max(0) as usize];
            list(place, ids.as_mut_ptr());
            ids.sort_unstable();
            ids.into_iter().filter_map(|id| usize::try_from(id).ok()).collect()
        };
        Some((0..count()).map(cpus_of).collect())
    }
}

/// The loaded OpenMP libraries. A Python package brings its own, under a name of its own and with private symbols.
fn runtimes() -> Vec<OsString> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader gives a valid object with a name, and `found` is the vector below.
        let (path, found) =
            unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *found.cast::<Vec<OsString>>()) };
        let path = OsStr::from_bytes(path.to_bytes());
        let name = Path::new(path).file_name().unwrap_or_default().as_bytes();
        if ["libgomp", "libomp", "libiomp"].iter().any(|known| name.starts_with(known.as_bytes())) {
            found.push(path.into());
        }
        0
    }
    let mut found = Vec::new();
    // SAFETY: `visit` gets the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}
