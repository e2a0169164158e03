//! Reports that jobs have uploaded. A pull request's code made them, so they are read in memory, within limits.

use std::io::{Cursor, Read};

use super::client::{JSON, MAX_BYTES};
use super::{Artifact, Error, Repository};
use crate::plan::Job;

/// The size limit of an unpacked report. A report takes about 1 kB for each metric.
const MAX_UNPACKED: u64 = 256 << 20;

impl Repository {
    /// Lists a run's artifacts that hold reports. If several share a name, only the newest is kept.
    pub fn artifacts(&self, run: u64) -> Result<Vec<Artifact>, Error> {
        let path = self.path(format!("actions/runs/{run}/artifacts"));
        let mut all: Vec<Artifact> = self.client.list(&path, 10)?;
        all.retain(|artifact| artifact.name.starts_with(Job::ARTIFACT_PREFIX));
        all.sort_by(|a, b| (&a.name, b.id).cmp(&(&b.name, a.id)));
        all.dedup_by(|older, newer| older.name == newer.name);
        Ok(all)
    }

    /// Downloads an artifact, and returns the one JSON file in it.
    pub fn download(&self, artifact: &Artifact) -> Result<Vec<u8>, Error> {
        if artifact.expired {
            return Err(Error::Unusable("it has expired".into()));
        } else if artifact.size_in_bytes > MAX_BYTES {
            return Err(Error::Unusable(format!(
                "it is over the limit of {} MiB",
                MAX_BYTES >> 20
            )));
        }
        let path = self.path(format!("actions/artifacts/{}/zip", artifact.id));
        unpack(&self.client.download(&path, JSON)?).map_err(Error::Unusable)
    }
}

fn unpack(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let damaged = |error: &dyn std::error::Error| format!("it is not a valid zip file: {error}");
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let mut reports = Vec::new();
    for index in 0..archive.len() {
        let path = archive
            .by_index_raw(index)
            .map_err(|error| damaged(&error))?
            .enclosed_name();
        let path = path.ok_or("it holds a path that leads out of it")?;
        if path.extension().is_some_and(|ending| ending == "json") {
            reports.push(index);
        }
    }
    let [index] = reports[..] else {
        return Err(format!("it holds {} JSON files, not one", reports.len()));
    };
    let mut report = Vec::new();
    let file = archive.by_index(index).map_err(|error| damaged(&error))?;
    let size = file
        .take(MAX_UNPACKED + 1)
        .read_to_end(&mut report)
        .map_err(|error| damaged(&error))?;
    if size as u64 > MAX_UNPACKED {
        return Err(format!(
            "unpacked, it is over the limit of {} MiB",
            MAX_UNPACKED >> 20
        ));
    }
    Ok(report)
}
