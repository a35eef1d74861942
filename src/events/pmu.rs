//! The PMUs that the kernel describes in sysfs.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rankscope_format::settings::EventCode;

use rankscope_analyzer::base::text::suggestion;

pub struct Pmus {
    pub root: PathBuf,
}

impl Pmus {
    pub fn of_this_machine() -> Pmus {
        Pmus { root: "/sys/bus/event_source/devices".into() }
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok().map(|text| text.trim().to_owned())
    }

    fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(path)).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).sorted().collect()
    }

    /// The PMUs of the cores themselves: one, or one for each kind of core, or none in most virtual machines.
    pub fn cores(&self) -> Vec<String> {
        self.list("")
            .into_iter()
            .filter(|name| name == "cpu" || self.root.join(name).join("cpus").exists())
            .collect()
    }

    pub fn core_types(&self) -> Vec<u32> {
        self.cores().iter().filter_map(|pmu| self.read(&format!("{pmu}/type"))?.parse().ok()).collect()
    }

    pub fn core_event_names(&self) -> Vec<String> {
        self.cores()
            .iter()
            .flat_map(|pmu| self.list(&format!("{pmu}/events")))
            .filter(|name| !name.contains('.'))
            .collect()
    }

    /// An event that every kind of core lists under this name.
    pub fn named_by_cores(&self, name: &str) -> Option<Vec<EventCode>> {
        let name = self.core_event_names().into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        self.cores().iter().map(|pmu| self.encode(pmu, &name).ok()).collect()
    }

    /// `terms` are what stands between the slashes of `cpu/event=0xc7,umask=1/`.
    pub fn encode(&self, pmu: &str, terms: &str) -> Result<EventCode> {
        let Some(kind) = self.read(&format!("{pmu}/type")).and_then(|kind| kind.parse().ok()) else {
            bail!(
                "this machine has no PMU \"{pmu}\", only {}; see \"rankscope doctor\"",
                self.list("").join(", ")
            );
        };
        let mut code = EventCode { kind, ..EventCode::default() };
        let expanded = terms
            .split(',')
            .map(|term| self.read(&format!("{pmu}/events/{}", term.trim())).unwrap_or_else(|| term.into()))
            .join(",");
        for term in expanded.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            let (field, value) =
                term.split_once('=').map_or((term, "1"), |(field, value)| (field.trim(), value.trim()));
            let whole = ["config", "config1", "config2"].contains(&field).then(|| format!("{field}:0-63"));
            let Some(format) = self.read(&format!("{pmu}/format/{field}")).or(whole) else {
                let known =
                    [self.list(&format!("{pmu}/format")), self.list(&format!("{pmu}/events"))].concat();
                bail!(
                    "{pmu} has no field or event \"{field}\"{}",
                    suggestion(field, known.iter().map(String::as_str))
                );
            };
            let number = value
                .to_lowercase()
                .strip_prefix("0x")
                .map_or_else(|| value.parse(), |digits| u64::from_str_radix(digits, 16));
            place(&mut code, &format, number.ok().with_context(|| format!("\"{value}\" is not a number"))?)
                .with_context(|| format!("{value} does not fit in {field}"))?;
        }
        Ok(code)
    }
}

/// Spreads a value over the bits that a format names. With `config:0-7,32-35`, 0x1A0 becomes 0x1_0000_00A0.
fn place(code: &mut EventCode, format: &str, mut value: u64) -> Option<()> {
    let (word, ranges) = format.split_once(':')?;
    let word = code.config.get_mut(word.strip_prefix("config")?.parse().unwrap_or(0))?;
    for bit in ranges.parse::<rankscope_analyzer::NumberSet>().ok()?.iter().take_while(|&bit| bit < 64) {
        *word = *word & !(1 << bit) | (value & 1) << bit;
        value >>= 1;
    }
    (value == 0).then_some(())
}
