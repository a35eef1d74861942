//! Where a host tells the energy that it has used. Every meter counts for the whole host, whoever runs on it.

use crate::machine::{Read, number, text};
use crate::settings::EventCode;
use crate::units::Nanoseconds;

const CRAY: &str = "/sys/cray/pm_counters/energy";
const RAPL: &str = "/sys/class/powercap/intel-rapl";
const PERF: &str = "/sys/bus/event_source/devices/power";
/// No socket draws more, so a counter cannot wrap unseen in less time than this takes.
const MOST_WATTS: u64 = 1000;

#[derive(Debug, Clone, PartialEq)]
pub enum Counter {
    /// A file that starts with a number.
    File(String),
    /// A perf event, and the CPU to open it on.
    Event(EventCode, i32),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Meter {
    pub counter: Counter,
    pub microjoules_per_count: f64,
    /// The count at which it starts again from 0.
    pub wraps_at: Option<u64>,
}

impl Meter {
    /// The microjoules between two counts that were read so far apart. `None` if those cannot be known.
    pub fn between(&self, earlier: u64, later: u64, time: Nanoseconds) -> Option<u64> {
        let counts = match self.wraps_at {
            Some(range) if time.0 / 1000 > range / MOST_WATTS => return None,
            Some(range) if later < earlier => range.checked_sub(earlier)? + later,
            _ => later.checked_sub(earlier)?,
        };
        Some((counts as f64 * self.microjoules_per_count) as u64)
    }
}

pub fn count_in(contents: &[u8]) -> Option<u64> {
    str::from_utf8(contents).ok()?.split_ascii_whitespace().next()?.parse().ok()
}

/// One way to learn a host's energy: the sum of its meters.
pub struct Source {
    pub name: &'static str,
    pub meters: Vec<Meter>,
}

/// Those that the host has, the most complete first. The user may lack the right to read them.
pub fn sources(read: Read) -> impl Iterator<Item = Source> {
    type Find = fn(Read) -> Vec<Meter>;
    let all: [(_, Find); 3] = [("Cray's counters", cray), ("RAPL", rapl), ("perf", perf)];
    all.into_iter()
        .map(move |(name, find)| Source { name, meters: find(read) })
        .filter(|source| !source.meters.is_empty())
}

fn cray(read: Read) -> Vec<Meter> {
    let meter = |_| Meter { counter: Counter::File(CRAY.into()), microjoules_per_count: 1e6, wraps_at: None };
    Vec::from_iter(read(CRAY).map(meter))
}

/// The sockets and their memory. Other zones are parts of a socket, or hold the sockets.
fn rapl(read: Read) -> Vec<Meter> {
    let zones_in = |parent: String| {
        (0..).map_while(move |index| {
            let zone = format!("{parent}:{index}");
            Some((text(read, &format!("{zone}/name"))?, zone))
        })
    };
    let mut zones = Vec::new();
    for (_, socket) in zones_in(RAPL.into()).filter(|(name, _)| name.starts_with("package")) {
        zones.extend(zones_in(socket.clone()).filter(|(name, _)| name.trim() == "dram").map(|zone| zone.1));
        zones.push(socket);
    }
    let meter = |zone: String| Meter {
        counter: Counter::File(format!("{zone}/energy_uj")),
        microjoules_per_count: 1.0,
        wraps_at: number(read, &format!("{zone}/max_energy_range_uj")),
    };
    zones.into_iter().map(meter).collect()
}

/// The same two, on the one CPU of each socket that the kernel names.
fn perf(read: Read) -> Vec<Meter> {
    let of_event = |name: &str| {
        let event = text(read, &format!("{PERF}/events/{name}"))?;
        let config = u64::from_str_radix(event.trim().strip_prefix("event=0x")?, 16).ok()?;
        let code = EventCode { kind: number(read, &format!("{PERF}/type"))? as u32, config: [config, 0, 0] };
        let joules: f64 = text(read, &format!("{PERF}/events/{name}.scale"))?.trim().parse().ok()?;
        let mut meters = Vec::new();
        for cpus in text(read, &format!("{PERF}/cpumask"))?.trim().split(',') {
            let (first, last) = cpus.split_once('-').unwrap_or((cpus, cpus));
            for cpu in first.parse().ok()?..=last.parse().ok()? {
                let counter = Counter::Event(code, cpu);
                meters.push(Meter { counter, microjoules_per_count: joules * 1e6, wraps_at: None });
            }
        }
        Some(meters)
    };
    let Some(sockets) = of_event("energy-pkg") else { return Vec::new() };
    [sockets, of_event("energy-ram").unwrap_or_default()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rapl_counts_sockets_and_their_memory_but_neither_cores_nor_the_platform() {
        fn laptop(path: &str) -> Option<Vec<u8>> {
            let name = match path.strip_prefix(RAPL)?.strip_suffix("/name")? {
                ":0" => "package-0\n",
                ":0:0" => "core\n",
                ":0:1" => "dram\n",
                ":1" => "psys\n",
                _ => return None,
            };
            Some(name.into())
        }
        let counters: Vec<_> =
            sources(laptop).flat_map(|source| source.meters).map(|one| one.counter).collect();
        assert_eq!(counters, [":0:1", ":0"].map(|zone| Counter::File(format!("{RAPL}{zone}/energy_uj"))));
    }

    #[test]
    fn a_wrap_is_undone_unless_there_was_time_for_a_second() {
        let counter = Counter::File(String::new());
        let meter = Meter { counter, microjoules_per_count: 1.0, wraps_at: Some(60_000_000_000) };
        assert_eq!(meter.between(59_999_999_000, 500, Nanoseconds::seconds(1)), Some(1500));
        assert_eq!(meter.between(100, 500, Nanoseconds::seconds(60)), Some(400));
        assert_eq!(meter.between(100, 500, Nanoseconds::seconds(61)), None);
    }
}
