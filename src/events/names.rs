//! Event names as `perf` takes them.

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use rankscope_format::settings::{Accounted, EventCode, PerfEvent};

use super::pmu::Pmus;
use rankscope_analyzer::base::text::suggestion;

/// The types in `linux/perf_event.h`. In each table below, an event's place is its code there.
pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const CACHE: u32 = 3;
pub const RAW: u32 = 4;

pub const HARDWARE_NAMES: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE_NAMES: [&str; 9] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// An access and a miss, for each operation.
const CACHE_RESULTS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];
const SYNONYMS: [(&str, &str); 7] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("idle-cycles-frontend", "stalled-cycles-frontend"),
    ("idle-cycles-backend", "stalled-cycles-backend"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Accounted(Accounted),
    Perf(PerfEvent),
}

impl Event {
    /// A hardware event that may share a group with any other of its kind.
    pub fn is_on_every_core(&self) -> bool {
        matches!(self, Event::Perf(event) if !event.name.contains('/') && event.codes.iter().all(|code| code.kind != SOFTWARE))
    }
}

fn generic_events() -> impl Iterator<Item = (String, u32, u64)> {
    let table = |names: &'static [&str], kind| {
        (0..).zip(names).map(move |(code, name)| (name.to_string(), kind, code))
    };
    let caches = itertools::iproduct!(0..CACHES.len(), 0..3, 0..2).map(|(cache, operation, result)| {
        (
            format!("{}-{}", CACHES[cache], CACHE_RESULTS[operation][result]),
            CACHE,
            (cache | operation << 8 | result << 16) as u64,
        )
    });
    table(&HARDWARE_NAMES, HARDWARE).chain(table(&SOFTWARE_NAMES, SOFTWARE)).chain(caches)
}

/// Splits a list at its commas, into the groups in braces and the rest. A comma between slashes
/// belongs to its event.
pub fn split_list(list: &str) -> Result<(Vec<Vec<String>>, Vec<String>)> {
    let mut groups = Vec::new();
    let mut loose = Vec::new();
    let mut open = None::<Vec<String>>;
    let mut name = String::new();
    let mut between_slashes = false;
    for c in list.chars().chain([',']) {
        between_slashes ^= c == '/';
        if between_slashes || !(c.is_whitespace() || ",{}".contains(c)) {
            name.push(c);
            continue;
        }
        open.as_mut().unwrap_or(&mut loose).extend((!name.is_empty()).then(|| std::mem::take(&mut name)));
        match (c, open.is_some()) {
            ('{', false) => open = Some(Vec::new()),
            ('}', true) => groups.extend(open.take()),
            ('{' | '}', _) => bail!("the braces in \"{list}\" do not pair up"),
            _ => {}
        }
    }
    if open.is_some() || between_slashes {
        bail!("\"{list}\" lacks a closing {}", if between_slashes { "slash" } else { "brace" });
    }
    Ok((groups, loose))
}

pub struct Resolver<'a> {
    /// Names from set files, with what they stand for.
    pub aliases: &'a IndexMap<String, String>,
    pub pmus: &'a Pmus,
    pub cpu: &'a str,
    pub kernel: bool,
}

impl Resolver<'_> {
    pub fn resolve(&self, written: &str) -> Result<Event> {
        let event = self.perf_event(written)?;
        Ok(Accounted::ALL
            .into_iter()
            .find(|accounted| accounted.name() == event.name)
            .map_or(Event::Perf(event), Event::Accounted))
    }

    /// Also for the events that the kernel's accounting could give.
    pub fn perf_event(&self, written: &str) -> Result<PerfEvent> {
        let (base, kernel) = match written.rsplit_once(':').filter(|_| !written.ends_with('/')) {
            None => (written, self.kernel),
            Some((base, "u")) => (base, false),
            Some((base, "uk" | "ku")) => (base, true),
            Some(_) => bail!(
                "the modifier in \"{written}\" is not supported; \":u\" counts user mode, and \":uk\" adds the kernel"
            ),
        };
        let alias = self.aliases.iter().find(|(name, _)| name.eq_ignore_ascii_case(base));
        let mut event = self.encode(alias.map_or(base, |(_, meaning)| meaning))?;
        event.name = alias.map_or(event.name, |(name, _)| name.clone());
        // These happen only in the kernel, so a user-only count would be a false 0.
        let in_kernel =
            event.codes.iter().any(|code| code.kind == SOFTWARE && matches!(code.config[0], 3 | 4));
        // A model-specific register cannot tell the modes apart, and refuses to be asked.
        let in_all_modes = event.name.starts_with("msr/");
        Ok(PerfEvent { kernel: kernel || in_kernel || in_all_modes, ..event })
    }

    fn encode(&self, written: &str) -> Result<PerfEvent> {
        let lower = written.to_lowercase().replace('_', "-");
        let name =
            SYNONYMS.iter().find(|(synonym, _)| *synonym == lower).map_or(lower.as_str(), |(_, name)| name);
        let event =
            |name: &str, codes, only_on| PerfEvent { name: name.into(), codes, kernel: false, only_on };
        let code = |kind, config| EventCode { kind, config: [config, 0, 0] };
        if let Some((name, kind, config)) =
            generic_events().find(|(known, ..)| known.eq_ignore_ascii_case(name))
        {
            let codes = match &self.pmus.core_types()[..] {
                // On a hybrid CPU, the upper half of the code says which kind of core.
                cores @ [_, _, ..] if kind != SOFTWARE => {
                    cores.iter().map(|&core| code(kind, config | u64::from(core) << 32)).collect()
                }
                _ => vec![code(kind, config)],
            };
            return Ok(event(&name, codes, None));
        }
        let digits = lower.strip_prefix("r0x").or(lower.strip_prefix('r')).or(lower.strip_prefix("0x"));
        let codes = if let Some(config) = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            match &self.pmus.core_types()[..] {
                cores @ [_, _, ..] => cores.iter().map(|&core| code(core, config)).collect(),
                _ => vec![code(RAW, config)],
            }
        } else if let Some((pmu, terms)) = written.strip_suffix('/').and_then(|rest| rest.split_once('/')) {
            vec![self.pmus.encode(pmu, terms).with_context(|| format!("in the event \"{written}\""))?]
        } else if let Some(codes) = self.pmus.named_by_cores(written) {
            codes
        } else {
            let known: Vec<String> = generic_events()
                .map(|(name, ..)| name)
                .chain(self.aliases.keys().cloned())
                .chain(self.pmus.core_event_names())
                .collect();
            bail!("there is no event \"{written}\"{}", suggestion(written, known.iter().map(String::as_str)));
        };
        Ok(event(written, codes, Some(self.cpu.into())))
    }
}
