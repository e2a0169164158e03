//! Carries what is known of a side's build from one check to the next, in its ledger.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::graph::{Activity, Role};
use super::ledger::Ledger;
use super::servers::Address;
use super::{Inputs, toolchains};
use crate::measure::Variables;
use crate::model::Side;

impl Inputs<'_> {
    /// Takes in what an earlier check knew of a side's products.
    pub fn recall(&mut self, ledger: &mut Ledger) {
        self.built.add(ledger.move_products_to(&mut self.graph));
    }

    /// Notes in a side's ledger what one of its steps depended on. Says whether it fetched anything from another machine.
    pub fn account_for(
        &self,
        ledger: &mut Ledger,
        side: Side,
        role: Role,
        activity: &Activity,
        variables: &Variables,
    ) -> bool {
        ledger.add_step(
            activity,
            variables,
            self.origins.trees.of(side),
            &self.graph,
            &self.origins,
        );
        if role != Role::Build {
            return false;
        }
        let addresses = || activity.connections.iter().map(|(address, _)| address);
        let is_own = |address: &&Address| activity.bound.iter().any(|it| it.serves(address));
        if let Some(address) =
            addresses().find(|it| it.is_local() && !is_own(it) && !is_proxy(it, variables))
        {
            ledger.doubt = Some(format!("it handed work to the server at {address}"));
        }
        if let Some(program) = activity
            .unrecorded
            .iter()
            .find(|it| !toolchains::is_self_contained(it))
        {
            ledger.doubt = Some(format!(
                "it ran {}, which cannot be recorded",
                program.display()
            ));
        }
        addresses().any(|it| !is_own(&it))
    }

    /// Writes a side's ledger, for the files in a folder.
    pub fn save(&mut self, ledger: Ledger, side: Side, file: &Path, folder: &Path) {
        let seen = self.pairs.values().filter_map(|it| it.sides.get(&side));
        let used: BTreeSet<PathBuf> = seen.flat_map(|it| it.opened.outside()).cloned().collect();
        let tree = self.origins.trees.of(side).clone();
        ledger.save(file, folder, &tree, &used, &self.graph, &mut self.origins);
    }
}

/// Whether a variable such as `https_proxy` names an address. What lies behind it is another machine.
fn is_proxy(address: &Address, variables: &Variables) -> bool {
    let Address::Tcp(address) = address else {
        return false;
    };
    let mut proxies = variables
        .iter()
        .filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy"));
    proxies.any(|(_, value)| {
        value
            .to_string_lossy()
            .contains(&format!(":{}", address.port()))
    })
}
