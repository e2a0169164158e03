//! A program to run, and the placeholders in its arguments.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

/// The placeholder that becomes a harness's arguments for picking cases.
pub const CASES: &str = "cases";

/// A program to run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    /// A line for `sh -c`.
    Shell(String),
    /// A program and its arguments. Never empty.
    Argv(Vec<String>),
}

/// What takes the place of a placeholder.
#[derive(Debug, Clone, Copy)]
pub enum Filling<'a> {
    /// Text that stays within its argument.
    Text(&'a str),
    /// Whole arguments. Within a longer argument, they are quoted for the shell that will split it.
    Arguments(&'a [String]),
}

impl Filling<'_> {
    fn text(self) -> String {
        match self {
            Self::Text(text) => text.into(),
            Self::Arguments(words) => shell_words(words),
        }
    }
}

/// Each `{name}` in a text, with its offset. After a `$`, the braces are the shell's.
pub fn placeholders(text: &str) -> impl Iterator<Item = (usize, &str)> {
    static BRACES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{[0-9A-Za-z_]+\}").expect("a valid regex"));
    BRACES
        .find_iter(text)
        .filter(|found| !text[..found.start()].ends_with('$'))
        .map(|found| (found.start(), found.as_str().trim_matches(['{', '}'])))
}

/// Replaces each placeholder for which `value`, given its offset and its name, has a text.
pub fn fill(text: &str, value: impl Fn(usize, &str) -> Option<String>) -> String {
    let mut filled = String::new();
    let mut done = 0;
    for (offset, name) in placeholders(text) {
        if let Some(value) = value(offset, name) {
            filled += &text[done..offset];
            filled += &value;
            done = offset + name.len() + "{}".len();
        }
    }
    filled + &text[done..]
}

impl Command {
    /// Replaced by the path of a fresh file, which is then read in place of stdout.
    const OUTPUT: &str = "{output}";

    fn texts(&self) -> &[String] {
        match self {
            Self::Shell(line) => std::slice::from_ref(line),
            Self::Argv(words) => words,
        }
    }

    /// Whether it takes a path to write to.
    pub fn names_output(&self) -> bool {
        self.texts().iter().any(|text| text.contains(Self::OUTPUT))
    }

    /// The command with a path, which needs no quoting, in place of `{output}`.
    pub fn with_output(&self, path: &str) -> Self {
        let replace = |text: &String| text.replace(Self::OUTPUT, path);
        match self {
            Self::Shell(line) => Self::Shell(replace(line)),
            Self::Argv(words) => Self::Argv(words.iter().map(replace).collect()),
        }
    }

    /// Whether it is a shell line with a `|` that is no `||` and is not quoted.
    pub fn has_pipeline(&self) -> bool {
        let Self::Shell(line) = self else {
            return false;
        };
        let is_pipe = |(at, _): (usize, &str)| {
            !line[..at].ends_with(['|', '\\'])
                && !line[at + 1..].starts_with('|')
                && open_quote(&line[..at]).is_none()
        };
        line.match_indices('|').any(is_pipe)
    }

    /// Whether it has the placeholder of this name.
    pub fn uses(&self, name: &str) -> bool {
        let mut all = self.texts().iter().flat_map(|text| placeholders(text));
        all.any(|(_, found)| found == name)
    }

    /// The words that follow `{cases}`.
    pub fn words_after_cases(&self) -> Vec<&str> {
        let words = self.texts().iter().flat_map(|it| it.split_whitespace());
        let is_before = |word: &&str| placeholders(word).all(|(_, name)| name != CASES);
        words.skip_while(is_before).skip(1).collect()
    }

    /// The command with the placeholders that `filling` knows filled in. No shell interprets a value.
    pub fn filled<'a>(&self, filling: impl Fn(&str) -> Option<Filling<'a>>) -> Self {
        match self {
            Self::Shell(line) => Self::Shell(fill(line, |offset, name| {
                Some(quoted(filling(name)?, open_quote(&line[..offset])))
            })),
            Self::Argv(words) => {
                let mut filled = Vec::new();
                for word in words {
                    let alone = word.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
                    match alone.and_then(&filling) {
                        Some(Filling::Arguments(arguments)) => filled.extend_from_slice(arguments),
                        _ => filled.push(fill(word, |_, name| Some(filling(name)?.text()))),
                    }
                }
                Self::Argv(filled)
            }
        }
    }
}

fn shell_words(words: &[String]) -> String {
    let quoted: Vec<_> = words
        .iter()
        .map(|word| shell_escape::unix::escape(word.into()))
        .collect();
    quoted.join(" ")
}

/// The quotation mark that is still open at the end of a part of a shell line, if one is.
fn open_quote(start_of_line: &str) -> Option<char> {
    let mut open = None;
    // Quoting starts anew within `$(...)`. This holds what was open around each bracket.
    let mut around = Vec::new();
    let mut previous = ' ';
    let mut chars = start_of_line.chars();
    while let Some(c) = chars.next() {
        match (open, c) {
            (None | Some('"'), '\\') => drop(chars.next()),
            (None, '\'' | '"') => open = Some(c),
            (None, '(') => around.push(None),
            (Some('"'), '(') if previous == '$' => around.push(open.take()),
            (None, ')') => open = around.pop().flatten(),
            (None, '#') if previous.is_whitespace() => {
                chars.find(|c| *c == '\n');
                continue;
            }
            (Some(mark), _) if mark == c => open = None,
            _ => {}
        }
        previous = c;
    }
    open
}

/// A value as it must be written in a shell line, within this quotation mark.
fn quoted(filling: Filling, open_quote: Option<char>) -> String {
    let text = filling.text();
    match (open_quote, filling) {
        (None, Filling::Arguments(_)) => text,
        (None, Filling::Text(_)) => shell_words(&[text]),
        (Some('\''), _) => text.replace('\'', r"'\''"),
        (Some(_), _) => {
            let mut escaped = String::new();
            for c in text.chars() {
                if matches!(c, '"' | '$' | '`' | '\\') {
                    escaped.push('\\');
                }
                escaped.push(c);
            }
            escaped
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Shell(line) => f.write_str(line),
            Self::Argv(words) => f.write_str(&shell_words(words)),
        }
    }
}
