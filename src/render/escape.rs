//! Escapes users' text, so that it is not interpreted as Markdown or as a GitHub Actions command.

use std::fmt::Write;

use crate::model::text::{clipped, printable};

/// The longest name and message that Markdown shows, in characters.
const NAME: usize = 200;
const MESSAGE: usize = 1000;

/// Anywhere in a line of a job's log, this starts a command to the runner.
const LEGACY_COMMAND: &str = "##[";
/// A zero-width space, which keeps GitHub from seeing a mention, a reference or a link.
const BREAK: &str = "&#8203;";

/// Replaces the bracket of every `##[` with `bracket`, its escape in the document's format.
pub fn hiding_commands(document: String, bracket: &str) -> String {
    if document.contains(LEGACY_COMMAND) {
        document.replace(LEGACY_COMMAND, &format!("##{bracket}"))
    } else {
        document
    }
}

/// Escapes lines for a job's log, so that the runner finds no command in them.
pub fn inert(text: &str) -> String {
    let line = |line: &str| {
        if line.trim_start().starts_with("::") {
            format!("| {line}")
        } else {
            line.into()
        }
    };
    hiding_commands(text.split_inclusive(['\n', '\r']).map(line).collect(), " [")
}

/// A name in a monospace font. Safe in a table's cell.
pub fn code(name: &str) -> String {
    span(&printable(&clipped(name, NAME)))
}

/// A setting's value, such as a command, in a monospace font. It may be longer than a name.
pub fn value(text: &str) -> String {
    span(&printable(&clipped(text, MESSAGE)))
}

/// A command to be pasted, in a code span that it cannot close. Not for a table's cell.
///
/// It is never shortened, and gets none of the zero-width spaces that a shell would choke on.
pub fn command(line: &str) -> String {
    // A bracket is always within single quotes, where two more quotes change nothing for a shell.
    let line = hiding_commands(printable(line).into_owned(), "''[");
    if !line.contains('`') {
        return format!("`{line}`");
    }
    let fence = "`".repeat(longest_backtick_run(&line) + 1);
    format!("{fence} {line} {fence}")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

fn span(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " _-./=,:%+*'\"".contains(c);
    if text.is_empty() {
        String::new()
    } else if text.chars().all(is_plain) {
        format!("`{text}`")
    } else {
        format!("<code>{}</code>", entities(text))
    }
}

/// A message on one line, in which only `code` in backticks keeps its meaning.
pub fn prose(message: &str) -> String {
    let line = printable(&clipped(message, MESSAGE)).into_owned();
    if line.matches('`').count() % 2 == 1 {
        return entities(&line);
    }
    line.split('`')
        .enumerate()
        .map(|(i, part)| {
            if i % 2 == 1 {
                span(part)
            } else {
                entities(part)
            }
        })
        .collect()
}

fn entities(text: &str) -> String {
    let mut out = String::new();
    let before = [' '].into_iter().chain(text.chars());
    let after = text.chars().skip(1).chain([' ']);
    for ((before, c), after) in before.zip(text.chars()).zip(after) {
        match c {
            '_' if before.is_alphanumeric() && after.is_alphanumeric() => out.push(c),
            '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' | '|' | '$' | '#' | '@' => {
                write!(out, "&#{};", u32::from(c)).expect("writing to a string");
            }
            _ => out.push(c),
        }
        if matches!(c, '@' | '#')
            || (c == ':' && after != ' ')
            || (c == '.' && out.to_lowercase().ends_with("www."))
        {
            out += BREAK;
        }
    }
    out
}

/// Text exactly as it is, in a fence that it cannot close.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(3.max(longest_backtick_run(text) + 1));
    format!(
        "{fence}{language}\n{}\n{fence}\n",
        text.strip_suffix('\n').unwrap_or(text)
    )
}

/// Output of a program, or a command, for people to read.
///
/// Of a long one, the first line and the last ones are kept, since a traceback ends with its cause.
pub fn block(language: &str, text: &str) -> String {
    let shown =
        |line: &str| printable(&clipped(&line.replace('\t', "    "), 2 * MESSAGE)).into_owned();
    let mut lines: Vec<String> = text.lines().map(shown).collect();
    let mut room = 2 * MESSAGE;
    let fits = |line: &&String| {
        let has_room = room > 0;
        room = room.saturating_sub(line.len() + 1);
        has_room
    };
    let kept = lines.iter().skip(1).rev().take_while(fits).count();
    if kept + 1 < lines.len() {
        lines.splice(1..lines.len() - kept, ["...".into()]);
    }
    fenced(language, &inert(&lines.join("\n")))
}

/// A list item for a message. Its further lines are a program's output, and go in a block below it.
pub fn item(label: &str, message: &str) -> String {
    match message.split_once('\n') {
        Some((first, output)) => {
            format!("- {label}{}\n\n{}\n", prose(first), block("text", output))
        }
        None => format!("- {label}{}\n", prose(message)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_traceback_keeps_its_shape_and_its_last_line() {
        let frames = "  File \"model.py\", line 1, in forward\n\treturn step(x)\n".repeat(200);
        let shown = item(
            "Warning: ",
            &format!("it exited with code 1\nTraceback:\n{frames}ValueError: no such card"),
        );
        assert!(
            shown.starts_with("- Warning: it exited with code 1\n\n```text\nTraceback:\n...\n")
        );
        assert!(
            shown.ends_with("in forward\n    return step(x)\nValueError: no such card\n```\n\n")
        );
        assert!(shown.len() < 2300);
    }

    #[test]
    fn names_stay_plain_where_they_can() {
        assert_eq!(code("gemm/n=8,fp16"), "`gemm/n=8,fp16`");
        assert_eq!(code("a_b|<i>\n"), "<code>a_b&#124;&#60;i&#62;&#92;n</code>");
    }

    #[test]
    fn prose_links_and_mentions_nothing() {
        assert_eq!(
            prose("try `--add`: @x #1"),
            "try `--add`: &#64;&#8203;x &#35;&#8203;1"
        );
        assert_eq!(
            prose("[a](http://b) `"),
            "&#91;a&#93;(http:&#8203;//b) &#96;"
        );
    }

    #[test]
    fn a_command_cannot_leave_its_span_or_reach_the_runner() {
        assert_eq!(command("x 'a`b ##[c'"), "`` x 'a`b ##''[c' ``");
    }

    #[test]
    fn a_fence_outgrows_its_contents() {
        assert_eq!(fenced("", "```\nx\n"), "````\n```\nx\n````\n");
    }

    #[test]
    fn a_log_line_starts_no_command() {
        assert_eq!(
            inert("a::b\n ::error::x\r::y ##[error]"),
            "a::b\n|  ::error::x\r| ::y ## [error]"
        );
    }
}
