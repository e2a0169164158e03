//! The prefixes that launchers put before each line of a program's output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

const PREFIXES: [&str; 7] = [
    // srun --label
    r" *[0-9]+:(?: |$)",
    // Open MPI's --tag-output
    r"\[[0-9]+,[0-9]+\] ?<std(?:out|err)>: ?",
    // MPICH's -prepend-rank
    r"\[[0-9]+\] ",
    // torchrun --tee
    r"\[(?:rank|default)[0-9]+\]: ?",
    // Ray's and vLLM's workers
    r"\([A-Za-z0-9_ .:-]+ pid=[0-9]+[^)\n]*\) ",
    // docker compose
    r"[A-Za-z0-9_.-]+[-_][0-9]+ +\| ",
    // GitHub's raw logs, and the --timestamps of docker and kubectl
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z ",
];

static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?mR)^(?:{})+", PREFIXES.join("|"))).expect("a valid regex")
});

/// The text without them. Its lines keep their numbers.
pub fn without_prefixes(text: &str) -> Cow<'_, str> {
    PREFIX.replace_all(text, "")
}

/// Whether a line, counted from 1, has one.
pub fn is_prefixed(text: &str, line: usize) -> bool {
    let found = text.lines().nth(line.saturating_sub(1));
    found.is_some_and(|line| PREFIX.is_match(line))
}
