//! How a suite is dealt to its shards. Every shard works this out alone, and all must agree.

use std::collections::{BTreeSet, HashMap};

use super::Benchmark;
use crate::model::text::stable_hash;
use crate::model::{MetricId, Shard};

/// What one shard runs.
#[derive(Debug, Clone)]
pub struct ShardWork {
    pub shard: Shard,
    /// Its benchmarks, each with the part of the cases that it judges.
    parts: HashMap<String, Shard>,
    /// For some benchmarks, the cases that are known from their baselines.
    known: HashMap<String, BTreeSet<String>>,
}

/// The benchmarks in groups that no shard splits: each alone, but for the clients of one server.
pub fn units<'a>(benchmarks: &[&'a Benchmark]) -> Vec<Vec<&'a Benchmark>> {
    let mut units: Vec<Vec<&Benchmark>> = Vec::new();
    for &benchmark in benchmarks {
        match units
            .iter_mut()
            .find(|unit| benchmark.shares_server_with(unit[0]))
        {
            Some(unit) => unit.push(benchmark),
            None => units.push(vec![benchmark]),
        }
    }
    units
}

impl ShardWork {
    /// Deals the benchmarks round-robin. Shards that would get none share the cases of those that can narrow.
    pub fn deal(benchmarks: &[&Benchmark], shard: Shard) -> Self {
        let units = units(benchmarks);
        let shards = shard.count as usize;
        let mut holders: Vec<Vec<usize>> =
            (0..units.len()).map(|unit| vec![unit % shards]).collect();
        let can_split = (0..units.len()).filter(|unit| units[*unit][0].traits.can_narrow);
        for (spare, unit) in (units.len()..shards).zip(can_split.cycle()) {
            holders[unit].push(spare);
        }

        let mut parts = HashMap::new();
        for (unit, holders) in units.iter().zip(holders) {
            if let Some(place) = holders.iter().position(|it| it + 1 == shard.index as usize) {
                let part = Shard {
                    index: place as u32 + 1,
                    count: holders.len() as u32,
                };
                parts.extend(unit.iter().map(|benchmark| (benchmark.name.clone(), part)));
            }
        }
        Self {
            shard,
            parts,
            known: HashMap::new(),
        }
    }

    /// Notes which of a benchmark's cases have baselines. Any others fall to its first part, which
    /// must then run it whole. Says whether this shard is one of the other parts.
    pub fn know_cases(&mut self, benchmark: &str, cases: BTreeSet<String>) -> bool {
        let Some(part) = self.parts.get(benchmark).filter(|_| !cases.is_empty()) else {
            return false;
        };
        self.known.insert(benchmark.into(), cases);
        part.index > 1
    }

    /// Whether it runs a benchmark.
    pub fn has(&self, benchmark: &str) -> bool {
        self.parts.contains_key(benchmark)
    }

    /// Whether it judges a result of a benchmark.
    pub fn has_case(&self, benchmark: &str, id: &MetricId) -> bool {
        let Some(part) = self.parts.get(benchmark) else {
            return false;
        };
        if part.count == 1 || id.is_whole() && id.benchmark == benchmark {
            return true;
        }
        let index = match self.known.get(benchmark) {
            Some(known) if !known.contains(id.benchmark.as_str()) => 1,
            // A hash keeps a case in its shard from one command to the next, whatever the other cases are.
            _ => 1 + (stable_hash(&id.benchmark) % 0xFFFF_FFFB) as u32 % part.count,
        };
        index == part.index
    }
}
