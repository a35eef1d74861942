//! Turns `-e` and `-s` into events to count and formulas to work out.
//!
//! - `names`: perf's names and codes. `pmu`: what this machine's PMUs call things.
//! - `sets`: the TOML files of sets and metrics.

pub mod names;
pub mod pmu;
pub mod sets;

use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;
use rankscope_format::machine;
use rankscope_format::records::Formula;
use rankscope_format::settings::{Accounted, MAX_GROUP, PerfEvent, Settings};

use names::{Event, Resolver};
use pmu::Pmus;
use sets::Catalogue;

/// Hardware events that are not in braces are grouped this many at a time, which any PMU can hold.
const PACKED: usize = 4;
/// More groups than this would leave each too little time on the counters.
const MAX_GROUPS: usize = 64;

#[derive(clap::Args, Default)]
pub struct Choice {
    /// Events to count: perf's names, raw codes (r01c7) or pmu/event=0xc7/; braces make a group
    #[arg(short, long, value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Sets of events and metrics: default, cache, tlb, branch, flops, memory, topdown, software,
    /// all, or a TOML file of your own [default: default, unless -e is given]
    #[arg(short, long, value_name = "SETS", value_delimiter = ',')]
    pub sets: Vec<String>,
    /// Count hardware events in kernel mode too
    #[arg(long)]
    pub kernel: bool,
}

#[derive(Default)]
pub struct Events {
    pub accounted: Vec<Accounted>,
    pub groups: Vec<Vec<PerfEvent>>,
    pub formulas: Vec<Formula>,
}

impl Events {
    pub fn settings(&self) -> Settings {
        Settings { accounted: self.accounted.clone(), groups: self.groups.clone(), ..Settings::default() }
    }

    fn add_group(&mut self, events: Vec<Event>) {
        let mut group: Vec<PerfEvent> = Vec::new();
        for event in events {
            match event {
                Event::Accounted(event) if !self.accounted.contains(&event) => self.accounted.push(event),
                Event::Perf(event) if !group.contains(&event) => group.push(event),
                _ => {}
            }
        }
        if !self
            .groups
            .iter()
            .chain([&Vec::new()])
            .any(|larger| group.iter().all(|event| larger.contains(event)))
        {
            self.groups.push(group);
        }
    }
}

impl Choice {
    pub fn resolve(&self) -> Result<Events> {
        self.resolve_on(&machine::cpu_model(machine::read), &Pmus::of_this_machine())
    }

    pub fn resolve_on(&self, cpu: &str, pmus: &Pmus) -> Result<Events> {
        let mut catalogue = Catalogue::shipped(cpu);
        let mut groups = Vec::new();
        for set in self.sets.iter().map(|set| set.trim()).filter(|set| !set.is_empty()) {
            let is_file = set.contains(['/', '.']);
            groups.extend(if is_file {
                catalogue.add_file(Path::new(set), cpu)?
            } else {
                catalogue.groups(set, cpu)?
            });
        }
        if groups.is_empty() && self.events.is_empty() {
            groups = catalogue.groups("default", cpu)?;
        }
        let resolver = Resolver { aliases: &catalogue.events, pmus, cpu, kernel: self.kernel };
        let resolve_all =
            |names: &[String]| names.iter().map(|name| resolver.resolve(name)).collect::<Result<Vec<_>>>();

        let mut events = Events::default();
        // A set's metrics may need CPU time, which costs nothing to count.
        events.accounted.extend((!groups.is_empty()).then_some(Accounted::TaskClock));
        let (braced, loose) = names::split_list(&self.events.join(","))?;
        for group in groups.iter().chain(&braced) {
            events.add_group(resolve_all(group)?);
        }
        let (hardware, other): (Vec<_>, Vec<_>) =
            resolve_all(&loose)?.into_iter().partition(Event::is_on_every_core);
        for group in hardware.chunks(PACKED).chain(other.chunks(1)) {
            events.add_group(group.to_vec());
        }
        if events.groups.len() > MAX_GROUPS || events.groups.iter().any(|group| group.len() > MAX_GROUP) {
            bail!("at most {MAX_GROUPS} groups of at most {MAX_GROUP} events can be counted");
        }
        let counted = events
            .accounted
            .iter()
            .map(|event| event.name())
            .chain(events.groups.iter().flatten().map(|event| event.name.as_str()));
        events.formulas = catalogue.formulas_over(counted.map(str::to_owned).collect_vec());
        Ok(events)
    }
}

/// The event that `--sample-on` names, or `None` if that is CPU time.
pub fn to_sample_on(name: &str) -> Result<Option<PerfEvent>> {
    let cpu = machine::cpu_model(machine::read);
    let resolver = Resolver {
        aliases: &Catalogue::shipped(&cpu).events,
        pmus: &Pmus::of_this_machine(),
        cpu: &cpu,
        kernel: false,
    };
    let event = resolver.perf_event(name.trim())?;
    Ok(Some(event).filter(|event| !event.name.ends_with("-clock")))
}

#[cfg(test)]
mod tests;
