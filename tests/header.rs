//! The committed header is what cbindgen makes of `src/ffi`. `./dev header` rewrites it.

use std::path::PathBuf;

/// Checks, or with `TUTTI_WRITE_HEADER` set rewrites, one header.
fn check(source: &str, config: &str, header: &str) {
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs the test"));
    let mut config = cbindgen::Config::from_file(root.join(config)).expect("the configuration is valid");
    config.after_includes = config.after_includes.map(|text| {
        text.replace("@MAJOR@", env!("CARGO_PKG_VERSION_MAJOR"))
            .replace("@MINOR@", env!("CARGO_PKG_VERSION_MINOR"))
            .replace("@PATCH@", env!("CARGO_PKG_VERSION_PATCH"))
    });
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join(source)).generate();
    let mut generated = Vec::new();
    bindings.expect("the source parses").write(&mut generated);
    if std::env::var_os("TUTTI_WRITE_HEADER").is_some() {
        std::fs::write(root.join(header), &generated).expect("the header is writable");
    }
    let committed = std::fs::read(root.join(header)).expect("the header exists");
    assert!(committed == generated, "{header} is out of date; run ./dev header");
}

#[test]
fn public_header_matches_the_source() {
    check("src/ffi/mod.rs", "cbindgen.toml", "include/tutti/tutti.h");
}

#[test]
fn parla_header_matches_the_source() {
    check("src/ffi/parla/mod.rs", "src/ffi/parla/cbindgen.toml", "include/tutti/parla/tutti_parla.h");
}
