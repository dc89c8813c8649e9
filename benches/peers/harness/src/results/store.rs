//! The raw figures: a line of JSON for each workload, with every round of every setting.

use super::provenance::Provenance;
use crate::figures::Measured;
use crate::workloads::{self, Workload};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub const FILE: &str = "figures.jsonl";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub workload: Measured,
    pub provenance: Provenance,
}

pub struct Store {
    path: PathBuf,
    pub records: Vec<Record>,
}

impl Store {
    pub fn load(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE);
        let text = super::read_if_there(&path)?.unwrap_or_default();
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').trim_end().lines());
        let record = |(number, line)| {
            parse(line).with_context(|| format!("{}, line {number}", path.display()))
        };
        let records = lines.map(record).collect::<Result<_>>()?;
        Ok(Self { path, records })
    }

    pub fn replace(&mut self, provenance: Provenance, workload: Measured) -> Result<()> {
        self.records.retain(|record| record.workload.name != workload.name);
        self.records.push(Record { format: FORMAT, workload, provenance });
        self.records.sort_by_key(|record| {
            workloads::all().position(|workload| workload.name == record.workload.name)
        });
        let lines = self.records.iter().map(|record| Ok(serde_json::to_string(record)? + "\n"));
        // An interrupted write must not cost the other workloads.
        let draft = self.path.with_extension("new");
        super::write(&draft, &lines.collect::<Result<String>>()?)?;
        Ok(std::fs::rename(draft, &self.path)?)
    }

    pub fn measured(&self) -> Vec<&Measured> {
        self.records.iter().map(|record| &record.workload).collect()
    }
}

fn parse(line: &str) -> Result<Record> {
    let line: serde_json::Value = serde_json::from_str(line)?;
    ensure!(line["format"] == FORMAT, "its format is {}, and not {FORMAT}", line["format"]);
    let record: Record = serde_json::from_value(line)?;
    let name = &record.workload.name;
    ensure!(Workload::named(name).is_some(), "there is no workload `{name}`");
    Ok(record)
}
