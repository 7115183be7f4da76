//! The committed headers are what cbindgen makes of `src/ffi`. `./dev header` rewrites them.

mod layout;

use std::path::PathBuf;

const VERSION: &str = concat!(
    "// The version of this header.",
    concat!("\n#define TUTTI_VERSION_MAJOR ", env!("CARGO_PKG_VERSION_MAJOR")),
    concat!("\n#define TUTTI_VERSION_MINOR ", env!("CARGO_PKG_VERSION_MINOR")),
    concat!("\n#define TUTTI_VERSION_PATCH ", env!("CARGO_PKG_VERSION_PATCH")),
);

fn path(relative: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs the test")).join(relative)
}

fn generate(source: &str, config: &str) -> String {
    let config = cbindgen::Config::from_file(path(config)).expect("the configuration is valid");
    let bindings = cbindgen::Builder::new().with_config(config).with_src(path(source)).generate();
    let mut generated = Vec::new();
    bindings.expect("the source parses").write(&mut generated);
    String::from_utf8(generated).expect("the source is UTF-8")
}

/// Checks, or with `TUTTI_WRITE_HEADER` set rewrites, one header.
fn check(header: &str, generated: &str) {
    if std::env::var_os("TUTTI_WRITE_HEADER").is_some() {
        std::fs::write(path(header), generated).expect("the header is writable");
    }
    let committed = std::fs::read_to_string(path(header)).expect("the header exists");
    assert!(committed == generated, "{header} is out of date; run ./dev header");
}

#[test]
fn public_header_matches_the_source() {
    let read = |file: &str| std::fs::read_to_string(path(file)).expect("the file exists");
    let items = generate("src/ffi/mod.rs", "cbindgen.toml");
    let sections = layout::sections(&items, |module| read(&format!("src/ffi/{module}.rs")));
    let (first_heading, rest) = sections.split_once("\n\n").expect("there are sections");
    let header =
        read("src/ffi/tutti.h.in").replace("@SECTIONS@", &[first_heading, VERSION, rest].join("\n\n"));
    check("include/tutti/tutti.h", &header);
}

#[test]
fn parla_header_matches_the_source() {
    let header = generate("src/ffi/parla/mod.rs", "src/ffi/parla/cbindgen.toml");
    check("include/tutti/parla/tutti_parla.h", &header);
}
