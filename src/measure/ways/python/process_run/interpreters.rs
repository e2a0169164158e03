//! Which warm interpreter serves which script, and when one is started.

use std::path::Path;

use super::State;
use crate::measure::batch::BatchRun;
use crate::measure::ways::python::forks::Interpreter;
use crate::model::Side;
use crate::plan::Abort;

impl State {
    /// The place of the interpreter for a script, which is started if need be.
    pub(super) fn interpreter(
        &mut self,
        key: &(Side, String),
        hook: &Path,
        run: &mut BatchRun,
    ) -> Result<Option<usize>, Abort> {
        let Some(recipe) = &self.scripts[key].recipe else {
            return Ok(None);
        };
        if let Some(known) = self
            .interpreters
            .iter()
            .position(|it| it.serves(recipe, key.0))
        {
            return Ok(Some(known));
        }
        let started = Interpreter::start(recipe, hook, run)?;
        self.keep(started, &key.1, run)?;
        Ok(Some(self.interpreters.len() - 1))
    }

    /// Starts the other side's interpreter beside this side's first run, which makes the same imports meanwhile.
    pub(super) fn start_ahead(
        &self,
        key: &(Side, String),
        hook: &Path,
        run: &BatchRun,
    ) -> Result<Option<Interpreter>, Abort> {
        let other = key.0.other();
        let recipe = self
            .scripts
            .get(&(other, key.1.clone()))
            .and_then(|it| it.recipe.as_ref());
        let is_first = self.scripts[key].names.is_none() && Interpreter::can_be_shared(run);
        let unserved = recipe.filter(|it| {
            is_first
                && !self
                    .interpreters
                    .iter()
                    .any(|known| known.serves(it, other))
        });
        unserved
            .map(|it| Interpreter::start(it, hook, run))
            .transpose()
    }

    /// Adds an interpreter, once it has made its imports.
    pub(super) fn keep(
        &mut self,
        mut started: Interpreter,
        name: &str,
        run: &mut BatchRun,
    ) -> Result<(), Abort> {
        started.wait(run)?;
        if let Some(why) = &started.refusal {
            run.sides.warnings.push(format!(
                "{name}: some imports start cold in each process run, since {why}"
            ));
        }
        self.interpreters.push(started);
        Ok(())
    }
}
