//! Reading CUDA C++ as far as the compiler needs to: tokens, function definitions and includes.

pub mod functions;
pub mod includes;
pub mod tokens;

/// Source without what editors add: a byte-order mark, and line ends other than LF.
pub fn normalise(source: &[u8]) -> String {
    let source = String::from_utf8_lossy(source);
    source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// A directive that makes messages give `name`, and `line` for the line that follows.
pub fn line_directive(name: &str, line: usize) -> String {
    let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ");
    format!("#line {line} \"{name}\"\n")
}

/// `'a', 'b', 'c'`, for a message.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("'{name}'")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
