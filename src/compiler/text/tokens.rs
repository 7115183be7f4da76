//! C++ tokens. Any text has tokens: judging it is left to the real compiler.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Name,
    Number,
    /// A string or a character.
    Quoted,
    Symbol,
    /// A whole preprocessor line.
    Directive,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// The offset in the source.
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_name(&self) -> bool {
        self.kind == Kind::Name
    }
}

pub const ASSIGNMENTS: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];

/// Longest first, once the assignments have been tried.
const OPERATORS: [&str; 13] = ["...", "::", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

/// In tokens. Without a bound, each `<` of a long list of comparisons would be followed to the end.
const LONGEST_TEMPLATE_LIST: usize = 256;

pub fn is_identifier(text: &str) -> bool {
    text.bytes().all(is_name_byte) && text.starts_with(|first: char| !first.is_ascii_digit())
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The tokens of `source`, without its directives.
pub fn code(source: &str) -> Vec<Token<'_>> {
    all(source).into_iter().filter(|token| token.kind != Kind::Directive).collect()
}

pub fn all(source: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    let (mut start, mut starts_line, mut in_directive) = (0, true, false);
    while start < source.len() {
        let (kind, length) = next(&source[start..]);
        let text = &source[start..start + length];
        match (kind, tokens.last_mut()) {
            (None, _) if text == "\n" => (starts_line, in_directive) = (true, false),
            (None, _) => {}
            (Some(_), Some(last)) if in_directive => last.text = &source[last.start..start + length],
            (Some(kind), _) => {
                (starts_line, in_directive) = (false, starts_line && text == "#");
                tokens.push(Token { kind: if in_directive { Kind::Directive } else { kind }, text, start });
            }
        }
        start += length;
    }
    tokens
}

/// The kind and length of what `text` starts with. Space and comments have no kind.
fn next(text: &str) -> (Option<Kind>, usize) {
    let bytes = text.as_bytes();
    match bytes {
        [b'\\', b'\n', ..] => (None, 2),
        [byte, ..] if byte.is_ascii_whitespace() => (None, 1),
        [b'/', b'/', ..] => {
            let mut ends = text.match_indices('\n').map(|(at, _)| at);
            (None, ends.find(|&at| bytes[at - 1] != b'\\').unwrap_or(text.len()))
        }
        [b'/', b'*', ..] => (None, text[2..].find("*/").map_or(text.len(), |at| at + 4)),
        [b'"' | b'\'', ..] => (Some(Kind::Quoted), quoted(bytes)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |pair: &&[u8]| {
                is_name_byte(pair[1])
                    || matches!(pair, [_, b'.' | b'\''] | [b'e' | b'E' | b'p' | b'P', b'+' | b'-'])
            };
            (Some(Kind::Number), 1 + bytes.windows(2).take_while(continues).count())
        }
        [byte, ..] if is_name_byte(*byte) => {
            let (name, rest) = text.split_at(bytes.iter().take_while(|&&byte| is_name_byte(byte)).count());
            match raw_string(rest).filter(|_| matches!(name, "R" | "LR" | "uR" | "UR" | "u8R")) {
                Some(length) => (Some(Kind::Quoted), name.len() + length),
                None => (Some(Kind::Name), name.len()),
            }
        }
        _ => {
            let known = ASSIGNMENTS[1..].iter().chain(&OPERATORS).find(|symbol| text.starts_with(**symbol));
            (
                Some(Kind::Symbol),
                known.map_or_else(|| text.chars().take(1).map(char::len_utf8).sum(), |s| s.len()),
            )
        }
    }
}

/// A quote that is not closed, as in `#error don't`, ends with its line.
fn quoted(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\n' => return at,
            b'\\' => at += 2,
            _ if byte == bytes[0] => return at + 1,
            _ => at += 1,
        }
    }
    bytes.len()
}

/// One that is not closed takes the rest of the text.
fn raw_string(text: &str) -> Option<usize> {
    const LONGEST_DELIMITER: usize = 16;
    let rest = text.strip_prefix('"')?;
    let end =
        format!("){}\"", &rest[..rest.bytes().take(LONGEST_DELIMITER + 1).position(|byte| byte == b'(')?]);
    Some(text.find(&end).map_or(text.len(), |at| at + end.len()))
}

/// Looking around in a run of tokens. Positions outside it read as empty.
pub trait Tokens<'a> {
    fn text(&self, at: usize) -> &'a str;
    fn before(&self, at: usize) -> &'a str;
    fn has(&self, text: &str) -> bool;
    /// Whether the tokens from `at` on are the words of `pattern`.
    fn reads(&self, at: usize, pattern: &str) -> bool;
    /// The position of the bracket that closes the one at `open`, which may be an angle bracket.
    fn closing(&self, open: usize) -> Option<usize>;
    /// The position of the first `text` outside brackets.
    fn find_outer(&self, text: &str) -> Option<usize>;
    /// The runs between the separators that are outside brackets.
    fn split_outer(&self, separator: &str) -> Vec<&[Token<'a>]>;
    /// The tokens as text, on one line.
    fn spell(&self) -> String;
}

impl<'a> Tokens<'a> for [Token<'a>] {
    fn text(&self, at: usize) -> &'a str {
        self.get(at).map_or("", |token| token.text)
    }

    fn before(&self, at: usize) -> &'a str {
        self.text(at.wrapping_sub(1))
    }

    fn has(&self, text: &str) -> bool {
        self.iter().any(|token| token.text == text)
    }

    fn reads(&self, at: usize, pattern: &str) -> bool {
        pattern.split(' ').enumerate().all(|(offset, word)| self.text(at + offset) == word)
    }

    fn closing(&self, open: usize) -> Option<usize> {
        let angled = self.text(open) == "<";
        let (mut depth, mut angles) = (0, 0);
        let reach = if angled { LONGEST_TEMPLATE_LIST } else { usize::MAX };
        for (at, token) in self.iter().enumerate().skip(open).take(reach) {
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                "<" if angled && depth == 0 => angles += 1,
                ">" | ">>" if angled && depth == 0 => angles -= token.text.len() as isize,
                ";" if angled => return None,
                _ => {}
            }
            if depth <= 0 && angles <= 0 {
                return (depth == 0 && at > open).then_some(at);
            }
        }
        None
    }

    fn find_outer(&self, text: &str) -> Option<usize> {
        let mut at = 0;
        while self.get(at)?.text != text {
            at = if matches!(self.text(at), "(" | "[" | "{") { self.closing(at)? } else { at } + 1;
        }
        Some(at)
    }

    fn split_outer(&self, separator: &str) -> Vec<&[Token<'a>]> {
        let (mut parts, mut rest) = (Vec::new(), self);
        while let Some(at) = rest.find_outer(separator) {
            parts.push(&rest[..at]);
            rest = &rest[at + 1..];
        }
        parts.push(rest);
        parts
    }

    fn spell(&self) -> String {
        let mut text = String::new();
        for (at, token) in self.iter().enumerate() {
            if at > 0 && self[at - 1].end() != token.start {
                text.push(' ');
            }
            text.push_str(token.text);
        }
        text
    }
}
