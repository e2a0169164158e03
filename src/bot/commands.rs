//! Answers one event: a command in a comment, or a new commit.

use std::path::Path;

use super::context::{Bot, BotContext};
use super::grammar::{self, Command, Pin, Request, RunOptions, Waiver};
use super::{launch, rebaseline};
use crate::github::{Event, PARTIAL, Pull, REQUIRED, State, WorkflowRun};
use crate::model::text::{clipped, count, short_commit};
use crate::render::escape::{code, fenced, prose};
use crate::session::Error;

/// Acts on the event of this job, and says what it did.
pub fn answer_event(
    context: &BotContext,
    prefix: &str,
    patch: Option<&Path>,
) -> Result<String, Error> {
    let github = &context.github;
    let bot = Bot {
        context,
        prefix,
        patch,
        cause: format!("run {}", github.context.run.unwrap_or(0)),
    };
    // Nobody is waiting at the keyboard, and a rebaseline will want every subtype's figures.
    let mut whole = RunOptions {
        disable_fail_fast: true,
        ..RunOptions::default()
    };
    let account = match &github.context.event {
        Event::Comment {
            pr,
            id,
            author,
            body,
        } => match grammar::parse(body, prefix) {
            Some(request) => Bot {
                cause: format!("comment {id}"),
                ..bot
            }
            .answer((*pr, *id), author, request)?,
            None => "The comment is no command.".into(),
        },
        Event::Pull {
            pr,
            sha,
            sender,
            retargeted,
        } => match github.pull(*pr)? {
            pull if pull.draft || !pull.is_open() || pull.head.sha != *sha => {
                "It is a draft, closed, or has moved on.".into()
            }
            pull => bot.follow(&pull, sender, *retargeted, &whole)?,
        },
        Event::Push { sha, before } => {
            whole.stages.post_merge = true;
            launch::merged(&bot, sha, before.as_deref(), &whole)?
        }
        Event::Queued { sha, base } => launch::queued(&bot, sha, base, &whole)?,
        Event::Dispatched(_) | Event::RunEnded { .. } | Event::Other => {
            "This event asks for nothing.".into()
        }
    };
    Ok(account)
}

impl Bot<'_> {
    /// Gives a command its one reply. A refusal is an answer; only a failure of GitHub's is an error.
    fn answer(
        &self,
        (pr, id): (u64, u64),
        author: &str,
        request: Request,
    ) -> Result<String, Error> {
        let github = &self.context.github;
        if github.has_replied(pr, id)? {
            return Ok("The comment has been answered already.".into());
        }
        let result =
            github
                .may_write(author)
                .map_err(Error::from)
                .and_then(|allowed| match request {
                    _ if !allowed => Err(Error::Usage(
                        "commands need write permission on this repository".into(),
                    )),
                    Request::Say(text) => Ok(fenced("text", &clipped(&text, 10_000))),
                    Request::Do(command) => self.obey(&github.pull(pr)?, author, &command),
                });
        let reply = match &result {
            Ok(reply) => reply.clone(),
            Err(failure @ Error::Github(_)) => {
                format!(
                    "That failed, and may be tried again: {}.",
                    prose(&failure.to_string())
                )
            }
            Err(refusal) => {
                format!(
                    "Nothing was done: {}.",
                    prose(refusal.to_string().trim_end_matches(['.', '?']))
                )
            }
        };
        github.reply(pr, id, &reply)?;
        if let Err(failure @ Error::Github(_)) = result {
            Err(failure)
        } else {
            Ok(reply)
        }
    }

    fn obey(&self, pull: &Pull, author: &str, command: &Command) -> Result<String, Error> {
        match command {
            Command::Kill => self.kill(pull, author),
            Command::Run(run) if run.debug => Err(Error::Usage(
                "`--debug` is not offered, as it would be a shell on a shared runner; try `--detailed-log`"
                    .into(),
            )),
            Command::Run(run) => approve(pull, &run.pin, true).and_then(|()| launch::pull(self, pull, run)),
            Command::Skip(waiver) => {
                approve(pull, &waiver.pin, true).and_then(|()| self.skip(pull, author, waiver))
            }
            Command::ReusePipeline(pin) => approve(pull, pin, true).and_then(|()| self.reuse(pull)),
            // For a fork it only offers a patch.
            Command::Rebaseline(options) => approve(pull, &options.waiver.pin, false)
                .and_then(|()| rebaseline::accept(self, pull, author, options)),
        }
    }

    /// Passes the head, and cancels the runs, whose verdicts could no longer count.
    fn waive(&self, pull: &Pull, text: &str, runs: &[WorkflowRun]) -> Result<(), Error> {
        self.context
            .github
            .overrule(&pull.head.sha, REQUIRED, State::Success, text, runs)?;
        Ok(self.context.github.cancel(runs).map(drop)?)
    }

    /// Measures a new head unasked, where that is safe and nobody has passed it yet.
    fn follow(
        &self,
        pull: &Pull,
        sender: &str,
        retargeted: bool,
        options: &RunOptions,
    ) -> Result<String, Error> {
        let github = &self.context.github;
        if pull.is_fork() || !github.may_write(sender)? {
            let command = code(&format!("{} run --sha FULL_SHA", self.prefix));
            let hint = format!(
                "This runs on the GPUs once a maintainer has reviewed its head and commented {command}."
            );
            if !github.has_replied(pull.number, 0)? {
                github.reply(pull.number, 0, &hint)?;
            }
            if retargeted {
                github.overrule(
                    &pull.head.sha,
                    REQUIRED,
                    State::Error,
                    "its base branch has changed",
                    &github.runs(pull)?,
                )?;
            }
            return Ok(hint);
        }
        match github.statuses(&pull.head.sha, REQUIRED)?.first() {
            Some(status) if status.state == State::Success && !retargeted => {
                Ok("It has passed already.".into())
            }
            _ => launch::pull(self, pull, options),
        }
    }

    fn kill(&self, pull: &Pull, author: &str) -> Result<String, Error> {
        let github = &self.context.github;
        let runs = github.runs(pull)?;
        let cancelled = github.cancel(&runs)?;
        for name in [REQUIRED, PARTIAL] {
            github.abandon(&pull.head.sha, name, &format!("stopped by {author}"), &runs)?;
        }
        Ok(if cancelled == 0 {
            "No run is under way.".into()
        } else {
            format!("Cancelled {}.", count(cancelled, "run"))
        })
    }

    fn skip(&self, pull: &Pull, author: &str, waiver: &Waiver) -> Result<String, Error> {
        self.waive(
            pull,
            &format!("skipped by {author}: {}", waiver.reason()),
            &self.context.github.runs(pull)?,
        )?;
        Ok(format!(
            "Commit {} passes unmeasured, and no later one does. The reason: {}",
            pull.head.sha,
            prose(&waiver.reason())
        ))
    }

    /// Only a measuring run's own verdict counts, so neither a skip nor a narrowed run can be reused.
    fn reuse(&self, pull: &Pull) -> Result<String, Error> {
        let github = &self.context.github;
        let runs = github.runs(pull)?;
        for run in &runs {
            let statuses = github.statuses(run.sha(), REQUIRED)?;
            match statuses
                .iter()
                .find(|status| status.run() == Some(run.id))
                .map(|status| status.state)
            {
                Some(State::Success) => {
                    self.waive(
                        pull,
                        &format!(
                            "reuses the pass of run {} on {}",
                            run.id,
                            short_commit(run.sha())
                        ),
                        &runs,
                    )?;
                    return Ok(format!(
                        "Commit {} passes on the strength of {}, which measured {}.",
                        pull.head.sha,
                        self.context.link(run.id),
                        run.sha()
                    ));
                }
                Some(State::Failure) => {
                    return Err(Error::Usage(format!(
                        "the last verdict, of run {}, is a regression",
                        run.id
                    )));
                }
                Some(State::Error) if !run.was_cancelled() => {
                    return Err(Error::Usage(format!(
                        "the last run, {}, ended in an error",
                        run.id
                    )));
                }
                _ => {}
            }
        }
        Err(Error::Usage(
            "no full run has passed on this pull request".into(),
        ))
    }
}

/// A comment names no commit, and a push can land just before it is read.
fn approve(pull: &Pull, pin: &Pin, trusts_code: bool) -> Result<(), Error> {
    let head = &pull.head.sha;
    Err(Error::Usage(match &pin.sha {
        _ if !pull.is_open() => "this pull request is closed".into(),
        Some(sha) if sha != head => {
            format!("the head is `{head}`, not `{sha}`; review what was pushed, and ask again")
        }
        None if trusts_code && pull.is_fork() => {
            format!(
                "this is a fork, so name the commit that you have reviewed with `--sha`; its head is now `{head}`"
            )
        }
        _ => return Ok(()),
    }))
}
