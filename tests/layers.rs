//! Modules depend one way: each uses only those in the groups above its own in `src/lib.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// The text of a module, with all its submodules.
fn source(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).expect("the folder can be listed");
        return entries.map(|entry| source(&entry.expect("the folder can be listed").path())).collect();
    }
    let is_rust = path.extension().is_none_or(|extension| extension == "rs");
    if is_rust {
        fs::read_to_string(path.with_extension("rs")).expect("the file can be read")
    } else {
        String::new()
    }
}

/// The first names of the paths that start with `crate::`, in code and not in comments.
fn used_by(source: &str) -> BTreeSet<&str> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    let lists = paths.map(|path| match path.strip_prefix('{') {
        Some(list) => list.split_once('}').expect("a list of modules is on one line").0.split(", ").collect(),
        None => vec![path],
    });
    lists
        .flatten()
        .filter_map(|path| path.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next())
        .collect()
}

#[test]
fn a_module_uses_only_those_above_it() {
    let root = Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs the test")).join("src");
    let (library, mut above, mut faults) = (source(&root.join("lib")), BTreeSet::new(), Vec::new());
    for group in library.split("\n\n") {
        let modules = group.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
        for module in modules.clone() {
            let source = source(&root.join(module));
            let is_fault = |used: &&str| *used != module && !above.contains(used);
            faults.extend(
                used_by(&source).into_iter().filter(is_fault).map(|used| format!("{module} uses {used}")),
            );
        }
        above.extend(modules);
    }
    assert!(above.contains("ffi"), "src/lib.rs lists its modules in a way that this test cannot read");
    assert!(faults.is_empty(), "{}", faults.join(", "));
}
