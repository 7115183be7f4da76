//! Puts cbindgen's items, which come sorted by kind, in the sections that `src/ffi/mod.rs` names.
//!
//! A section has the types and constants of its modules, then their functions, each in the order of the source.

use std::collections::HashMap;

const WIDTH: usize = 110;

/// One declaration of the header.
struct Item<'a> {
    comment: Vec<&'a str>,
    code: String,
}

/// `items` is cbindgen's bare output, and `read` gives the text of a module of `src/ffi`.
pub fn sections(items: &str, read: impl Fn(&str) -> String) -> String {
    let mut items: HashMap<_, _> =
        items.trim().split("\n\n").map(Item::parse).map(|item| (item.name().to_owned(), item)).collect();
    let (mut blocks, mut functions, mut defined) = (Vec::new(), Vec::new(), Vec::new());
    let modules = read("mod");
    let mut lines = modules.lines().skip_while(|line| !line.starts_with("/// # ")).peekable();
    while let Some(line) = lines.next() {
        if let Some(title) = line.strip_prefix("/// # ") {
            blocks.extend(functions.drain(..).map(|item| write(&item, &defined)));
            let mut heading = format!("{:-<WIDTH$}", format!("// ---- {title} "));
            while let Some(line) = lines.next_if(|line| line.starts_with("///")) {
                heading = heading + "\n" + &line[1..];
            }
            blocks.push(heading);
        } else if line == "/// cbindgen:ignore" {
            lines.next();
        } else if let Some(module) = line.strip_prefix("mod ") {
            for (keyword, name, rest) in read(module.trim_end_matches(';')).lines().filter_map(definition) {
                let Some(mut item) = items.remove(name) else { continue };
                assert!(!item.comment.is_empty(), "{name} needs a comment");
                match keyword {
                    "fn" => {
                        functions.push(item);
                        continue;
                    }
                    "const" if rest.starts_with(": u32") => item.code.push('U'),
                    "struct" => defined.push(name.to_owned()),
                    _ => {}
                }
                blocks.push(write(&item, &defined));
            }
        }
    }
    blocks.extend(functions.iter().map(|item| write(item, &defined)));
    assert!(items.is_empty(), "these are in no section of src/ffi/mod.rs: {:?}", items.keys());
    blocks.join("\n\n")
}

/// The keyword and name of the public item that a line of Rust starts, and the rest of the line.
fn definition(line: &str) -> Option<(&str, &str, &str)> {
    let line = line.strip_prefix("pub ")?.trim_start_matches("unsafe ").trim_start_matches("extern \"C\" ");
    let (keyword, rest) = line.split_once(' ')?;
    let name = first_word(rest);
    Some((keyword, name, &rest[name.len()..]))
}

fn is_punctuation(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

fn first_word(text: &str) -> &str {
    text.split(is_punctuation).next().unwrap_or_default()
}

impl<'a> Item<'a> {
    fn parse(text: &'a str) -> Self {
        let lines: Vec<_> = text.lines().collect();
        let (comment, code) = lines.split_at(lines.iter().take_while(|line| line.starts_with("//")).count());
        Self { comment: comment.into(), code: code.join("\n") }
    }

    fn name(&self) -> &str {
        let first_line = self.code.lines().next().unwrap_or_default();
        match (first_line.strip_prefix("#define "), first_line.split_once('(')) {
            (Some(rest), _) => first_word(rest),
            (_, Some((_, rest))) if rest.starts_with('*') => first_word(&rest[1..]),
            (_, parts) => {
                let head = parts.map_or(first_line, |(head, _)| head).trim_end_matches(is_punctuation);
                head.rsplit(is_punctuation).next().unwrap_or_default()
            }
        }
    }
}

/// Leaves out `struct` before the types that have been `defined`, and fills the lines of a parameter list.
fn write(item: &Item, defined: &[String]) -> String {
    let mut pieces = item.code.split("struct ");
    let mut code = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if code == "typedef " || !defined.iter().any(|name| name == first_word(piece)) {
            code += "struct ";
        }
        code += piece;
    }
    format!("{}\n{}", item.comment.join("\n"), if code.ends_with(");") { fill(&code) } else { code })
}

fn fill(declaration: &str) -> String {
    let mut parameters = declaration.split_inclusive(',').map(str::trim);
    let mut lines = vec![parameters.next().unwrap_or_default().to_owned()];
    let indent = " ".repeat(lines[0].rfind('(').map_or(0, |at| at + 1));
    for parameter in parameters {
        match lines.last_mut().filter(|line| line.len() + parameter.len() < WIDTH) {
            Some(line) => *line += &format!(" {parameter}"),
            None => lines.push(format!("{indent}{parameter}")),
        }
    }
    lines.join("\n")
}
