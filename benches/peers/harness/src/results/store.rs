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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::VALUE;

    const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1");

    #[test]
    fn the_fixture_of_format_1_opens_whole() {
        let store = Store::load(Path::new(FORMAT_1)).unwrap();
        let names: Vec<_> = store.measured().iter().map(|workload| &workload.name).collect();
        assert_eq!(names, ["call", "stall"]);
        let waypost = &store.records[0].workload.series[0];
        assert_eq!(waypost.system, "waypost");
        assert_eq!(waypost.median(VALUE).unwrap().round(), 72.0);

        let text = std::fs::read_to_string(&store.path).unwrap();
        for (line, record) in text.lines().zip(&store.records) {
            let stored: serde_json::Value = serde_json::from_str(line).unwrap();
            assert_eq!(serde_json::to_value(record).unwrap(), stored);
        }
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let error = parse(r#"{"format":2,"workload":"of another shape"}"#).err().unwrap();
        assert_eq!(error.to_string(), "its format is 2, and not 1");
    }
}
