//! Events that were refused, or not counted all the time.

use itertools::Itertools;

use super::Kind;
use crate::analysis::counters;
use crate::model::Run;

/// What was said of the last process's events. Nearly all processes have the same.
#[derive(Default)]
pub struct Refusals<'a> {
    last: Option<&'a Run>,
    said: Vec<(Kind, u64, String)>,
}

impl<'a> Refusals<'a> {
    pub fn tell(&mut self, run: &'a Run, add: &mut impl FnMut(Kind, u64, String)) {
        let differs =
            |last: &Run| last.events != run.events || last.perf_event_paranoid != run.perf_event_paranoid;
        if self.last.replace(run).is_none_or(differs) {
            self.said.clear();
            refused_events(run, |kind, count, advice| self.said.push((kind, count, advice)));
        }
        for (kind, count, advice) in &self.said {
            add(*kind, *count, advice.clone());
        }
    }
}

fn refused_events(run: &Run, mut add: impl FnMut(Kind, u64, String)) {
    let perf_events = run.events.iter().skip(1).flatten().unique_by(|event| &event.name).collect_vec();
    let refused =
        perf_events.iter().filter_map(|event| Some((event.refused?, event.name.as_str()))).into_group_map();
    for (errno, names) in refused.into_iter().sorted() {
        let none_at_all = names.len() == perf_events.len() && names.contains(&"cycles");
        let cause = refusal(errno, none_at_all, run.perf_event_paranoid);
        match none_at_all {
            true => add(
                Kind::NoHardwareCounters,
                names.len() as u64,
                format!("no hardware counters ({cause}), so IPC is left out; see \"rankscope doctor\""),
            ),
            false => add(
                Kind::EventRefused,
                names.len() as u64,
                format!("not counted ({cause}): {}; see \"rankscope doctor\"", names.join(", ")),
            ),
        }
    }
}

pub fn counter_problems(run: &Run, add: &mut impl FnMut(Kind, u64, String)) {
    let counts = counters::whole_run(run).counts().collect_vec();
    let never_ran = counts
        .iter()
        .filter(|count| count.running_fraction == Some(0.0))
        .map(|count| count.event)
        .collect_vec();
    if !never_ran.is_empty() {
        let advice = format!(
            "not counted, as they never got a counter: {}; ask for fewer events, or run longer",
            never_ran.join(", ")
        );
        add(Kind::EventNotCounted, never_ran.len() as u64, advice);
    }
    if let scaled @ 1.. = counts.iter().filter(|count| count.is_scaled() && count.value.is_some()).count() {
        add(
            Kind::Multiplexed,
            scaled as u64,
            "some events were counted for only part of the time, as when there are more of them than counters, so their counts are scaled estimates"
                .into(),
        );
    }
    if !run.cut_short && counters::compute(run).is_some_and(|compute| compute.estimate) {
        add(Kind::ComputeEstimated, 1, "MPI calls come too often to read counters at each, so (compute) is split by time and is an estimate".into());
    }
}

/// Why the kernel refused an event.
pub fn refusal(errno: i32, none_at_all: bool, paranoid: Option<i32>) -> String {
    match (errno, paranoid) {
        (libc::EACCES | libc::EPERM, Some(level @ 3..)) => format!("perf_event_paranoid is {level}"),
        (libc::EACCES, Some(level @ 2)) if !none_at_all => {
            format!("kernel mode needs perf_event_paranoid 1, and it is {level}")
        }
        (libc::EACCES | libc::EPERM | libc::ENOSYS, _) => {
            "a container or security policy forbids perf_event_open".into()
        }
        (libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP, _) if none_at_all => {
            "this machine has no PMU".into()
        }
        (libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP, _) => "this machine lacks them".into(),
        (libc::EINVAL, _) => "the CPU lacks them, or has too few counters for their group".into(),
        (libc::EXDEV, _) => {
            "their codes are for the CPU that rankscope was started on; use the per-rank form".into()
        }
        (libc::EMFILE, _) => "no descriptors to spare; raise \"ulimit -n\"".into(),
        _ => std::io::Error::from_raw_os_error(errno).to_string(),
    }
}
