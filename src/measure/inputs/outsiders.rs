//! The servers and the unrecorded programs that a process run depends on.

use super::graph::{Activity, Role};
use super::rule::Seen;
use super::servers::{Address, Listeners};
use super::{Inputs, kinds, toolchains};
use crate::plan::Benchmark;

impl Inputs<'_> {
    /// Notes which servers are up, if a command that is about to run may start or restart its side's own.
    pub fn note_servers(&mut self, benchmark: &Benchmark, next: Role) {
        let starts_service = benchmark.service.is_some() && benchmark.activate.is_none();
        if next == Role::Activate || starts_service || self.listeners.is_none() {
            self.listeners = Some(Listeners::now());
        }
    }

    fn was_up(&self, address: &Address) -> bool {
        self.listeners
            .as_ref()
            .is_some_and(|it| it.still_serve(address))
    }

    fn is_shared(&self, address: &Address) -> bool {
        let shared = &self.origins.trees.working_tree.plan.shared;
        shared.iter().any(|item| address.is_named_by(item))
    }

    /// The address at which another server has taken the place of a benchmark's service.
    pub(super) fn usurper(
        &self,
        benchmark: &Benchmark,
        activities: &[Activity],
    ) -> Option<Address> {
        let ([clients, server], Some(_)) = (activities, &benchmark.service) else {
            return None;
        };
        let local = clients
            .connections
            .iter()
            .map(|(it, _)| it)
            .filter(|it| it.is_local());
        let (old, new): (Vec<_>, Vec<_>) = local.partition(|it| self.was_up(it));
        let is_service = |address: &&Address| {
            server.bound.iter().any(|it| it.serves(address))
                || new.is_empty() && !self.is_shared(address)
        };
        old.into_iter().find(is_service).cloned()
    }

    /// Notes the servers and the unrecorded programs that a command depends on.
    ///
    /// What a service starts through Docker, `sudo` or a service manager is its side's own.
    pub(super) fn note_outsiders(
        &self,
        seen: &mut Seen,
        activity: &Activity,
        all: &[Activity],
        is_server: bool,
    ) {
        for (address, program) in &activity.connections {
            let is_to_manager = is_server && matches!(address, Address::Unix(_));
            let is_own = || {
                all.iter()
                    .flat_map(|it| &it.bound)
                    .any(|it| it.serves(address))
                    && !self.was_up(address)
            };
            if is_to_manager || kinds::name_of(program) == "sccache" || is_own() {
                continue;
            }
            let was_up = self.was_up(address);
            seen.has_outside_server |= was_up || !address.is_local();
            if was_up && !self.is_shared(address) {
                seen.servers.insert(address.clone());
            }
        }
        for program in &activity.unrecorded {
            let is_launcher =
                is_server && (toolchains::is_in_system(program) || toolchains::is_tool(program));
            seen.has_outside_server |= !toolchains::is_self_contained(program);
            if !is_launcher && !self.origins.is_shared(program) {
                seen.unrecorded.insert(program.clone());
            }
        }
    }
}
