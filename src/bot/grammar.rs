//! The bot's commands, parsed from a comment. No I/O.

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use crate::config::StageFlags;
use crate::model::Subtype;
use crate::model::text::{is_commit, unknown};
use crate::plan::Pipeline;

/// A performance gate for this pull request. Commands need write permission, and start a comment.
#[derive(Debug, PartialEq, clap::Parser)]
#[command(
    no_binary_name = true,
    flatten_help = true,
    disable_help_subcommand = true,
    term_width = 110
)]
pub enum Command {
    /// Measure the head commit. Cancels earlier runs, and reuses the stages that passed on it
    Run(RunOptions),
    /// Cancel this pull request's runs
    Kill,
    /// Pass the head commit unmeasured
    Skip(Waiver),
    /// Pass the head commit on the strength of the last run, which must have passed
    ReusePipeline(Pin),
    /// Accept an intended change, by committing baselines from the head commit's measurements
    Rebaseline(Rebaseline),
}

/// The commit that a command is meant for.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Pin {
    /// Refuse unless this is the head commit; required for a fork
    #[arg(long, value_name = "FULL_SHA", value_parser = full_commit)]
    pub sha: Option<String>,
}

fn full_commit(text: &str) -> Result<String, &'static str> {
    // A short id is refused, since another commit can be forged to match it.
    if is_commit(text) {
        Ok(text.to_lowercase())
    } else {
        Err("give the commit's whole id")
    }
}

/// The options of `run`.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct RunOptions {
    /// Which stages.
    #[command(flatten)]
    pub stages: StageFlags,
    /// Only build
    #[arg(long)]
    pub skip_test: bool,
    /// Let the other jobs finish after a regression
    #[arg(long)]
    pub disable_fail_fast: bool,
    /// Reuse only what passed in this run [default: in any run on this commit]
    #[arg(long, value_name = "ID", conflicts_with = "disable_reuse_test")]
    pub reuse_test: Option<Option<u64>>,
    /// Measure every stage anew
    #[arg(long)]
    pub disable_reuse_test: bool,
    /// Put the benchmarks' output in the jobs' logs
    #[arg(long)]
    pub detailed_log: bool,
    /// A shell on the runner, which is not offered.
    #[arg(long, hide = true)]
    pub debug: bool,
    /// Which commit.
    #[command(flatten)]
    pub pin: Pin,
}

impl RunOptions {
    /// Whether it may leave out something that the required status stands for.
    pub fn is_narrowed(&self) -> bool {
        let Pipeline {
            stage_list,
            gpu_type,
            test_backend,
            only_multi_gpu_test,
            disable_multi_gpu_test,
            ..
        } = &self.stages.pipeline();
        let listed = !(stage_list.is_empty() && gpu_type.is_empty() && test_backend.is_empty());
        listed || *only_multi_gpu_test || *disable_multi_gpu_test || self.skip_test
    }
}

/// The options of a command that overrules the gate.
#[derive(Debug, PartialEq, clap::Args)]
pub struct Waiver {
    /// Why
    #[arg(long, value_name = "REASON", required = true, num_args = 1.., value_parser = not_blank)]
    comment: Vec<String>,
    /// Which commit.
    #[command(flatten)]
    pub pin: Pin,
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("give a reason"),
        reason => Ok(reason.into()),
    }
}

impl Waiver {
    /// The reason, which needs no quotes.
    pub fn reason(&self) -> String {
        self.comment.join(" ")
    }
}

/// The options of `rebaseline`.
#[derive(Debug, PartialEq, clap::Args)]
pub struct Rebaseline {
    /// Only benchmarks whose config name or id matches; may be repeated
    #[arg(long, value_name = "GLOB", allow_hyphen_values = true)]
    pub filter: Vec<String>,
    /// Only these subtypes, or the stages of these GPU types
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub gpu_type: Vec<Subtype>,
    /// Why, and for which commit.
    #[command(flatten)]
    pub waiver: Waiver,
}

/// What a comment that is addressed to the bot asks for.
#[derive(Debug, PartialEq)]
pub enum Request {
    /// Something to do.
    Do(Box<Command>),
    /// This plain text: the help, or what is wrong with the command.
    Say(String),
}

/// Parses a comment. Only its first line can be a command, and not if that line is quoted, fenced
/// or indented as code.
pub fn parse(comment: &str, prefix: &str) -> Option<Request> {
    let line = comment.lines().find(|line| !line.trim().is_empty())?;
    if line.starts_with("    ") {
        return None;
    }
    let rest = line.trim_start_matches(' ').strip_prefix(prefix)?;
    if rest.starts_with(|c: char| !c.is_whitespace()) {
        return None;
    }
    let Some(words) = words(rest) else {
        return Some(Request::Say("error: a quote is not closed".into()));
    };
    let mut grammar = Command::command()
        .bin_name(prefix)
        .color(clap::ColorChoice::Never);
    let words = if words.first().is_none_or(|word| word == "help") {
        vec!["--help".into()]
    } else {
        words
    };
    let known = || {
        grammar
            .get_subcommands()
            .map(clap::Command::get_name)
            .chain(["help"])
    };
    if !words[0].starts_with('-') && !known().any(|name| name == words[0]) {
        return Some(Request::Say(format!(
            "error: {}",
            unknown("command", &words[0], known())
        )));
    }
    Some(
        match grammar
            .try_get_matches_from_mut(words)
            .and_then(|matches| Command::from_arg_matches(&matches))
        {
            Ok(command) => Request::Do(command.into()),
            Err(help) if help.kind() == ErrorKind::DisplayHelp => {
                Request::Say(grammar.render_help().to_string())
            }
            Err(mistake) => {
                let in_reason =
                    mistake.kind() == ErrorKind::UnknownArgument && rest.contains("--comment");
                let tip = if in_reason {
                    "A reason with a word that starts with `-` needs quotes.\n"
                } else {
                    ""
                };
                Request::Say(
                    mistake
                        .to_string()
                        .replace("'--help'", &format!("'{prefix} help'"))
                        + tip,
                )
            }
        },
    )
}

/// Splits a line into words as people type them, not as a shell would: `#12` and `it's` are words,
/// and the curly quotes that phones insert count as quotes.
fn words(line: &str) -> Option<Vec<String>> {
    let line = line.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    for c in line.chars() {
        match (quote, c) {
            (None, '"' | '\'') if word.as_ref().is_none_or(|word| word.ends_with('=')) => {
                quote = Some(c)
            }
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            (Some(open), _) if open == c => {
                quote = None;
                // An empty pair of quotes is still a word.
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    // Phones also turn two hyphens into a dash.
    for word in &mut words {
        if let Some(option) = word.strip_prefix('—').filter(|rest| {
            !rest.is_empty() && rest.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        }) {
            *word = format!("--{option}");
        }
    }
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(comment: &str) -> Command {
        match parse(comment, "/bot") {
            Some(Request::Do(command)) => *command,
            other => panic!("{comment}: {other:?}"),
        }
    }

    fn said(comment: &str) -> String {
        match parse(comment, "/bot") {
            Some(Request::Say(text)) => text,
            other => panic!("{comment}: {other:?}"),
        }
    }

    #[test]
    fn only_a_first_plain_line_is_a_command() {
        for comment in [
            "",
            "> /bot run",
            "```\n/bot run\n```",
            "    /bot run",
            "\t/bot run",
            "`/bot run`",
            "try /bot run",
            "ok\n/bot run",
            "/botany",
        ] {
            assert_eq!(parse(comment, "/bot"), None, "{comment}");
        }
        assert_eq!(command("\r\n /bot kill\r\nIt is stuck."), Command::Kill);
    }

    #[test]
    fn lists_and_reasons_read_as_people_type_them() {
        let Command::Run(run) = command(
            "/bot run --stage-list “A10-1, H100[x]” --gpu-type='A30, h100-pcie' --reuse-test",
        ) else {
            panic!()
        };
        assert_eq!(run.stages.pipeline().stage_list, ["A10-1", "H100[x]"]);
        assert_eq!(
            run.stages.pipeline().gpu_type,
            ["A30", "H100_PCIe"].map(|key| key.parse().unwrap())
        );
        assert_eq!(run.reuse_test, Some(None));
        for comment in [
            "/bot skip —comment it's — only #12",
            "/bot skip --comment \"it's — only #12\"",
        ] {
            let Command::Skip(waiver) = command(comment) else {
                panic!()
            };
            assert_eq!(waiver.reason(), "it's — only #12");
        }
    }

    #[test]
    fn exactly_the_narrowing_options_narrow() {
        let narrows = |options: &str| matches!(command(&format!("/bot run {options}")), Command::Run(run) if run.is_narrowed());
        for options in [
            "--stage-list a",
            "--gpu-type a",
            "--test-backend a",
            "--only-multi-gpu-test",
            "--disable-multi-gpu-test",
            "--skip-test",
        ] {
            assert!(narrows(options), "{options}");
        }
        assert!(!narrows(
            "--add-multi-gpu-test --post-merge --extra-stage a --disable-fail-fast --reuse-test 7 --detailed-log"
        ));
    }

    #[test]
    fn help_and_mistakes() {
        let help = said("/bot help");
        assert!(
            ["/bot", "/bot -h", "/bot --help", "/bot run --help"]
                .iter()
                .all(|comment| said(comment) == help)
        );
        let mistakes = [
            "/bot rnu",
            "/bot run --stage-lst a",
            "/bot skip",
            "/bot skip --comment ''",
            "/bot run --sha abc123",
            "/bot run \"a",
        ];
        insta::assert_snapshot!(mistakes.iter().fold(help, |all, comment| format!(
            "{all}\n> {comment}\n{}",
            said(comment)
        )));
    }
}
