//! The `.pcf` and `.row` files beside a trace, which name its numbers.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::base::Result;
use crate::base::files;

#[derive(Default)]
pub struct Names {
    pub states: FxHashMap<u64, String>,
    pub types: FxHashMap<u64, String>,
    /// By type and value.
    pub values: FxHashMap<(u64, u64), String>,
    pub nodes: Vec<String>,
}

fn beside(trace: &Path, extension: &str) -> PathBuf {
    let plain = if trace.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz")) {
        trace.with_extension("")
    } else {
        trace.into()
    };
    plain.with_extension(extension)
}

fn numbered(line: &str) -> Option<(u64, &str)> {
    let (number, rest) = line.split_once(char::is_whitespace)?;
    Some((number.parse().ok()?, rest.trim()))
}

impl Names {
    /// The `.row` file may be absent.
    pub fn read(trace: &Path) -> Result<Names> {
        let mut names = Names::default();
        let mut section = String::new();
        let mut types = Vec::new();
        for line in files::read_text(&beside(trace, "pcf"))?
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            match (numbered(line), section.as_str()) {
                (None, _) => {
                    section = line.to_uppercase();
                    if section == "EVENT_TYPE" {
                        types.clear();
                    }
                }
                (Some((state, name)), "STATES") => _ = names.states.insert(state, name.into()),
                (Some((_, rest)), "EVENT_TYPE") => {
                    names.types.extend(numbered(rest).map(|(kind, name)| (kind, name.into())));
                    types.extend(numbered(rest).map(|(kind, _)| kind).filter(|_| types.len() < 256));
                }
                (Some((value, name)), "VALUES") => {
                    names.values.extend(types.iter().map(|&kind| ((kind, value), name.into())))
                }
                _ => {}
            }
        }
        let rows = files::read_text(&beside(trace, "row")).unwrap_or_default();
        let nodes = rows.lines().map(str::trim).skip_while(|line| !line.starts_with("LEVEL NODE")).skip(1);
        names.nodes = nodes
            .take_while(|line| !line.starts_with("LEVEL"))
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect();
        Ok(names)
    }

    /// Extrae shortens a long name, and gives the whole one in brackets.
    pub fn whole(&self, kind: u64, value: u64) -> Option<&str> {
        let name = self.values.get(&(kind, value))?;
        Some(
            name.strip_suffix(']')
                .and_then(|name| name.split_once(" ["))
                .filter(|(short, _)| short.contains(".."))
                .map_or(name, |(_, whole)| whole),
        )
    }
}
