//! Answers one event: a command in a comment, or a new commit.

use std::path::Path;

use super::context::{Bot, BotContext};
use super::grammar::{self, Command, Pin, Request, RunOptions, Waiver};
use super::refusal::{Error, Refusal};
use super::{launch, rebaseline};
use crate::github::{self, Event, PARTIAL, Pull, REQUIRED, State, WorkflowRun};
use crate::model::text::{clipped, count, short_commit};
use crate::render::escape::{code, fenced, prose};
use crate::session;

/// Acts on the event of this job, and says what it did.
pub fn answer_event(
    context: &BotContext,
    prefix: &str,
    patch: Option<&Path>,
) -> Result<String, session::Error> {
    let github = &context.github;
    let bot = Bot {
        context,
        prefix,
        patch,
        cause: format!("run {}", github.context.run.unwrap_or(0)),
    };
    // Automatic runs do not fail fast: nobody is waiting, and a rebaseline will need every
    // subtype's figures.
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
            None => "The comment is not a command.".into(),
        },
        Event::Pull {
            pr,
            sha,
            sender,
            retargeted,
        } => match github.pull(*pr)? {
            pull if pull.draft || !pull.is_open || pull.sha != *sha => {
                "It is a draft, closed, or has moved on.".into()
            }
            pull => bot.or_error_status(sha, bot.follow(&pull, sender, *retargeted, &whole))?,
        },
        Event::Push { sha, before } => {
            whole.stages.post_merge = true;
            bot.or_error_status(sha, launch::merged(&bot, sha, before.as_deref(), &whole))?
        }
        Event::Queued { sha, branch } => {
            bot.or_error_status(sha, launch::queued(&bot, sha, branch, &whole))?
        }
        Event::Dispatched(_) | Event::RunEnded { .. } | Event::Other => {
            "This event asks for nothing.".into()
        }
    };
    Ok(account)
}

impl Bot<'_> {
    /// If no run could be started for a commit, says so in its status, which would never come otherwise.
    fn or_error_status(&self, sha: &str, started: Result<String, Error>) -> Result<String, Error> {
        if let Err(error) = &started {
            let github = &self.context.github;
            let text = format!("not measured: {error}");
            github
                .set_status(sha, REQUIRED, State::Error, &text, github.context.run)
                .ok();
        }
        started
    }

    /// Carries out a command and replies to it once. A refusal is a normal reply; only a GitHub
    /// failure is an error.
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
        let reply = match self.carry_out(pr, author, request) {
            Ok(reply) => reply,
            Err(Error::Failed(session::Error::Github(failure))) => {
                let cause = prose(&failure.to_string());
                github.reply(
                    pr,
                    id,
                    &format!("That failed, and may be tried again: {cause}."),
                )?;
                return Err(failure.into());
            }
            Err(refusal) => {
                let reason = prose(refusal.to_string().trim_end_matches(['.', '?']));
                format!("Nothing was done: {reason}.")
            }
        };
        github.reply(pr, id, &reply)?;
        Ok(reply)
    }

    fn carry_out(&self, pr: u64, author: &str, request: Request) -> Result<String, Error> {
        let github = &self.context.github;
        if !github.may_write(author)? {
            return Err(Refusal::NoPermission.into());
        }
        match request {
            Request::Say(text) => Ok(fenced("text", &clipped(&text, 10_000))),
            Request::Do(command) => self.obey(&github.pull(pr)?, author, &command),
        }
    }

    fn obey(&self, pull: &Pull, author: &str, command: &Command) -> Result<String, Error> {
        match command {
            Command::Kill => self.kill(pull, author),
            Command::Run(options) if options.debug => Err(Refusal::DebugShell.into()),
            Command::Run(options) => {
                check_reviewed(pull, &options.pin)?;
                launch::pull(self, pull, options)
            }
            Command::Skip(waiver) => {
                check_reviewed(pull, &waiver.pin)?;
                self.skip(pull, author, waiver)
            }
            Command::ReusePipeline(pin) => {
                check_reviewed(pull, pin)?;
                self.reuse(pull)
            }
            Command::Rebaseline(options) => {
                // A fork is only offered a patch, so its commit need not be named.
                check_head(pull, &options.waiver.pin)?;
                rebaseline::accept(self, pull, author, options)
            }
        }
    }

    /// Marks the head commit as passed, and cancels the runs, whose verdicts no longer count.
    fn waive(&self, pull: &Pull, text: &str, runs: &[WorkflowRun]) -> Result<(), Error> {
        self.context
            .github
            .overrule(&pull.sha, REQUIRED, State::Success, text, runs)?;
        self.context.github.cancel(runs)?;
        Ok(())
    }

    /// Measures a new head commit without a command, if that is safe and it has not passed yet.
    fn follow(
        &self,
        pull: &Pull,
        sender: &str,
        retargeted: bool,
        options: &RunOptions,
    ) -> Result<String, Error> {
        let github = &self.context.github;
        if pull.is_fork || !github.may_write(sender)? {
            let command = code(&format!("{} run --sha FULL_SHA", self.prefix));
            let hint = format!(
                "This runs on the GPUs once a maintainer has reviewed its head and commented {command}."
            );
            if !github.has_replied(pull.number, 0)? {
                github.reply(pull.number, 0, &hint)?;
            }
            if retargeted {
                github.overrule(
                    &pull.sha,
                    REQUIRED,
                    State::Error,
                    "its base branch has changed",
                    &github.runs(pull)?,
                )?;
            }
            return Ok(hint);
        }
        match github.statuses(&pull.sha, REQUIRED)?.first() {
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
            github.abandon(&pull.sha, name, &format!("stopped by {author}"), &runs)?;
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
            pull.sha,
            prose(&waiver.reason())
        ))
    }

    /// Passes the head commit if the last measured verdict was a pass. Only a full run's own
    /// verdict counts, so neither a skip nor a narrowed run can be reused.
    fn reuse(&self, pull: &Pull) -> Result<String, Error> {
        let github = &self.context.github;
        let runs = github.runs_back_to_report(pull)?;
        for run in &runs {
            let statuses = github.statuses(run.sha(), REQUIRED)?;
            match statuses
                .iter()
                .find(|status| github::run_of(status) == Some(run.id))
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
                        pull.sha,
                        self.context.link(run.id),
                        run.sha()
                    ));
                }
                Some(State::Failure) => {
                    return Err(Refusal::LastRunRegressed(run.id).into());
                }
                Some(State::Error) if !run.was_cancelled() => {
                    return Err(Refusal::LastRunFailed(run.id).into());
                }
                _ => {}
            }
        }
        Err(Refusal::NeverPassed.into())
    }
}

/// Refuses a closed pull request, and any other head than the one that `--sha` names.
fn check_head(pull: &Pull, pin: &Pin) -> Result<(), Refusal> {
    if !pull.is_open {
        return Err(Refusal::Closed);
    }
    match &pin.sha {
        Some(pinned) if *pinned != pull.sha => Err(Refusal::OtherHead {
            head: pull.sha.clone(),
            pinned: pinned.clone(),
        }),
        _ => Ok(()),
    }
}

/// Does `check_head`, and also requires `--sha` for a fork, where a push can land between the
/// review and the comment.
fn check_reviewed(pull: &Pull, pin: &Pin) -> Result<(), Refusal> {
    check_head(pull, pin)?;
    if pull.is_fork && pin.sha.is_none() {
        return Err(Refusal::ForkNotPinned {
            head: pull.sha.clone(),
        });
    }
    Ok(())
}
