//! Names each call of a timer by its function and by the values that tell it from that function's other calls.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::protocol::{Call, Facts};

/// A call, as one side names it.
#[derive(Debug, Clone)]
struct Case {
    id: String,
    function: String,
    /// The values in its id, and all of them.
    telling: BTreeMap<String, String>,
    values: IndexMap<String, String>,
}

/// The names of one side's cases. Its first whole run decides them for the rest of the check.
#[derive(Debug, Default)]
pub struct Names {
    /// The variables that tell each function's calls apart.
    telling: HashMap<String, Vec<String>>,
    cases: Vec<Case>,
    /// The other side's ids for those cases that it has too.
    aliases: HashMap<String, String>,
}

/// Where two frames have a variable of one name, the inner one's counts.
fn values_of(call: &Call) -> IndexMap<String, String> {
    let mut values = IndexMap::new();
    for (name, value) in &call.facts {
        values.entry(name.clone()).or_insert_with(|| value.clone());
    }
    values
}

/// The fewest variables that tell some calls apart, taken in the order in which the calls have them.
fn telling_variables(calls: &[IndexMap<String, String>]) -> Vec<String> {
    let mut names = Vec::from_iter(IndexSet::<_>::from_iter(
        calls.iter().flat_map(IndexMap::keys),
    ));
    // A counter would give a case another id as soon as one is inserted before it.
    names.sort_by_cached_key(|name| {
        let seen: IndexSet<_> = calls.iter().filter_map(|it| it.get(*name)).collect();
        (0..=1).any(|first| {
            seen.iter()
                .zip(first..)
                .all(|(it, count)| **it == count.to_string())
        })
    });
    let (mut groups, mut telling) = (vec![0; calls.len()], Vec::new());
    for name in names {
        let keys = || {
            groups
                .iter()
                .zip(calls)
                .map(|(group, it)| (*group, it.get(name)))
        };
        let with_value: HashSet<_> = keys().filter(|(_, value)| value.is_some()).collect();
        if with_value.len()
            > with_value
                .iter()
                .map(|it| it.0)
                .collect::<HashSet<_>>()
                .len()
        {
            let mut split = IndexSet::new();
            groups = keys().map(|key| split.insert_full(key).0).collect();
            telling.push(name.clone());
        }
    }
    telling
}

impl Names {
    /// Names the calls of a whole run. Those that the other side has named already get its names.
    pub fn of(calls: &[Call], other: Option<&Self>) -> Self {
        let mut by_function: HashMap<&str, Vec<&Call>> = HashMap::new();
        for call in calls {
            by_function.entry(&call.function).or_default().push(call);
        }
        let mut names = Self::default();
        for (function, calls) in by_function {
            let values = Vec::from_iter(calls.iter().map(|it| values_of(it)));
            names
                .telling
                .insert(function.into(), telling_variables(&values));
        }
        names.cases = names.cases_of(calls).into_iter().flatten().collect();
        if let Some(other) = other {
            names.aliases = names.matches(other);
        }
        names
    }

    /// The case of each call. One that only repeats an earlier call has none.
    fn cases_of(&self, calls: &[Call]) -> Vec<Option<Case>> {
        let mut counts: HashMap<String, usize> = HashMap::new();
        let case_of = |call: &Call| {
            let (function, values) = (call.function.clone(), values_of(call));
            let fixed = call.facts.iter().take(call.fixed).map(|it| &it.0);
            let names = fixed.chain(self.telling.get(&function).into_iter().flatten());
            let telling: BTreeMap<_, _> = names
                .filter_map(|it| Some((it.clone(), values.get(it)?.clone())))
                .collect();
            let listed = Vec::from_iter(
                telling
                    .iter()
                    .map(|(name, value)| format!("{name}={value}")),
            );
            let mut id = function.clone();
            if !listed.is_empty() {
                id += &format!("[{}]", listed.join(","));
            }
            let count = counts
                .entry(id.clone())
                .and_modify(|it| *it += 1)
                .or_insert(1);
            match *count {
                1 => {}
                _ if call.repeats => return None,
                later => id += &format!("#{later}"),
            }
            Some(Case {
                id,
                function,
                telling,
                values,
            })
        };
        calls.iter().map(case_of).collect()
    }

    /// The id of each call of any run.
    pub fn ids(&self, calls: &[Call]) -> Vec<Option<String>> {
        let cases = self.cases_of(calls).into_iter();
        cases.map(|case| Some(self.id_of(&case?).into())).collect()
    }

    fn id_of<'a>(&'a self, case: &'a Case) -> &'a str {
        self.aliases.get(&case.id).unwrap_or(&case.id)
    }

    /// What the hook knows some cases by.
    pub fn wanted(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, Facts)> {
        let cases = self.cases.iter().filter(|case| is_wanted(self.id_of(case)));
        cases
            .map(|it| (it.function.clone(), Vec::from_iter(it.telling.clone())))
            .collect()
    }

    /// Pairs each case with the other side's that has the same values, whatever their variables are called.
    fn matches(&self, other: &Self) -> HashMap<String, String> {
        let mut aliases = HashMap::new();
        for function in self.telling.keys() {
            let [ours, theirs] = [self, other].map(|side| {
                Vec::from_iter(side.cases.iter().filter(|it| it.function == *function))
            });
            let renamed = renamings(&ours, &theirs);
            let as_theirs = |name: &String| renamed.get(name).unwrap_or(name).clone();
            let mut free = theirs;
            // An edit of a lambda changes its literals, so the cases that are left over go without those.
            let rounds = ["", "literals"].map(|ignored| ours.iter().map(move |it| (it, ignored)));
            for (case, ignored) in rounds.into_iter().flatten() {
                if aliases.contains_key(&case.id) {
                    continue;
                }
                let values: HashMap<_, _> = case
                    .values
                    .iter()
                    .map(|(name, value)| (as_theirs(name), value))
                    .collect();
                let own = Vec::from_iter(case.telling.keys().map(as_theirs));
                let pairs = |it: &Case| -> Vec<_> {
                    let names = own.iter().chain(it.telling.keys());
                    names
                        .filter(|name| *name != ignored)
                        .map(|name| {
                            values
                                .get(name)
                                .zip(it.values.get(name))
                                .map(|(a, b)| *a == b)
                        })
                        .collect()
                };
                let possible = Vec::from_iter(
                    (0..free.len()).filter(|at| !pairs(free[*at]).contains(&Some(false))),
                );
                let is_certain = |at: &&usize| !pairs(free[**at]).contains(&None);
                // Where one side lacks a telling variable, only a sole candidate will do.
                let sole = possible.first().filter(|_| possible.len() == 1);
                if let Some(at) = possible.iter().find(is_certain).or(sole) {
                    aliases.insert(case.id.clone(), free.remove(*at).id.clone());
                }
            }
        }
        aliases
    }
}

/// For the variables that only our side has, the one that only theirs has and that takes the same values.
fn renamings(ours: &[&Case], theirs: &[&Case]) -> HashMap<String, String> {
    let columns = |cases: &[&Case]| {
        let mut columns: IndexMap<String, Vec<String>> = IndexMap::new();
        for (name, value) in cases.iter().flat_map(|it| &it.values) {
            columns.entry(name.clone()).or_default().push(value.clone());
        }
        columns
    };
    let (own, mut other) = (columns(ours), columns(theirs));
    let own_only = Vec::from_iter(own.iter().filter(|(name, _)| !other.contains_key(*name)));
    other.retain(|name, _| !own.contains_key(name));
    let mut renamed = HashMap::new();
    for (name, values) in own_only {
        let likeness = |others: &Vec<String>| {
            let [a, b] = [values, others].map(HashSet::<_>::from_iter);
            let in_step = values.iter().zip(others).filter(|(a, b)| a == b).count();
            (
                100 * a.intersection(&b).count() / a.union(&b).count(),
                in_step,
            )
        };
        let best = other
            .iter()
            .rev()
            .max_by_key(|(_, others)| likeness(others));
        if let Some(new) = best
            .filter(|(_, others)| likeness(others).0 > 0)
            .map(|it| it.0.clone())
        {
            other.shift_remove(&new);
            renamed.insert(name.clone(), new);
        }
    }
    renamed
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calls of `f`, each written as `name=value name=value`.
    fn calls(text: &str) -> Vec<Call> {
        let call = |facts: &str| Call {
            function: "f".into(),
            facts: facts
                .split(' ')
                .filter_map(|it| it.split_once('='))
                .map(|(a, b)| (a.into(), b.into()))
                .collect(),
            ..Call::default()
        };
        text.split("; ").map(call).collect()
    }

    fn ids(text: &str, other: Option<&str>) -> String {
        let other = other.map(|it| Names::of(&calls(it), None));
        let ids = Names::of(&calls(text), other.as_ref()).ids(&calls(text));
        Vec::from_iter(ids.into_iter().flatten()).join(" ")
    }

    #[test]
    fn an_id_has_only_what_tells_calls_apart() {
        for (calls, expected) in [
            ("n=8 rep=10", "f"),
            (
                "n=8 bytes=32 rep=10; n=16 bytes=64 rep=10",
                "f[n=8] f[n=16]",
            ),
            ("i=0 n=8; i=1 n=16", "f[n=8] f[n=16]"),
            ("i=0; i=1", "f[i=0] f[i=1]"),
            (
                "n=8 m=a; n=8 m=b; n=9 m=a",
                "f[m=a,n=8] f[m=b,n=8] f[m=a,n=9]",
            ),
            ("n=8; n=8 us=31", "f f#2"),
        ] {
            assert_eq!(ids(calls, None), expected);
        }
    }

    #[test]
    fn the_second_side_takes_the_ids_of_cases_with_its_values() {
        for (base, head, expected) in [
            ("size=8; size=16", "n=16; n=4; n=8", "f[n=8] f[n=16]"),
            (
                "a=4 b=8; a=8 b=4; a=8 b=8",
                "m=4 n=8; m=8 n=4; m=8 n=8",
                "f[m=4,n=8] f[m=8,n=4] f[m=8,n=8]",
            ),
            ("n=8", "n=4; n=8", "f[n=8]"),
            ("n=4; n=8", "n=8", "f[n=4] f"),
            (
                "n=4; n=8",
                "n=4 t=a; n=4 t=b; n=8 t=a; n=8 t=b",
                "f[n=4] f[n=8]",
            ),
            (
                "literals=1; literals=3",
                "literals=3x8; literals=1",
                "f[literals=1] f[literals=3x8]",
            ),
            ("n=4; n=8", "n=5; n=8", "f[n=4] f[n=8]"),
        ] {
            assert_eq!(ids(base, Some(head)), expected, "{base} against {head}");
        }
    }
}
