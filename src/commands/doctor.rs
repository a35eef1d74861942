use std::fs;

use anyhow::Result;
use itertools::Itertools;
use nix::sys::resource::{Resource, getrlimit};
use rankscope_analyzer::advice::health;
use rankscope_analyzer::base::text;
use rankscope_format::energy::{self, Counter, Meter};
use rankscope_format::machine;
use rankscope_format::settings::PerfEvent;

use super::output;
use crate::events::Choice;
use crate::events::pmu::Pmus;
use crate::events::sets::Catalogue;
use crate::launch::{self, outside};

/// Say what this machine can measure, why not more, and how to fix it
///
/// On a cluster, run it on a compute node: "srun rankscope doctor".
#[derive(clap::Args)]
pub struct Doctor {}

enum Verdict {
    Yes,
    Partly,
    No,
}

struct Check {
    verdict: Verdict,
    what: String,
    detail: String,
}

fn check(verdict: Verdict, what: &str, detail: impl Into<String>) -> Check {
    Check { verdict, what: what.into(), detail: detail.into() }
}

/// Each event once, with the `errno` that refuses it.
fn try_events(groups: &[Vec<PerfEvent>]) -> Vec<(&PerfEvent, Option<i32>)> {
    let events = groups.iter().flatten().unique_by(|event| &event.name);
    events.map(|event| (event, outside::open(event).err())).collect()
}

fn refusal_of(event: &str) -> Result<Option<i32>> {
    Ok(try_events(&Choice { events: vec![event.into()], ..Choice::default() }.resolve()?.groups)[0].1)
}

fn cause_and_remedy(errno: i32, paranoid: Option<i32>) -> String {
    let remedy = match (errno, paranoid) {
        (libc::EACCES | libc::EPERM, Some(3..)) => "As root: sysctl kernel.perf_event_paranoid=2",
        (libc::EACCES | libc::EPERM | libc::ENOSYS, _) => {
            "Allow that system call; for Docker, --cap-add PERFMON does it"
        }
        _ => "In a virtual machine, ask for a virtual PMU (for KVM, -cpu host); else use real hardware",
    };
    format!("{}. {remedy}", health::refusal(errno, true, paranoid))
}

fn sets(cpu: &str, paranoid: Option<i32>) -> Vec<Check> {
    let names = Catalogue::shipped(cpu).sets.into_keys().chain(["flops".into()]).unique();
    let one = |name: String| {
        let what = format!("-s {name}");
        let groups = match (Choice { sets: vec![name], ..Choice::default() }).resolve() {
            Ok(events) => events.groups,
            Err(error) => return check(Verdict::No, &what, error.to_string()),
        };
        let events = try_events(&groups);
        let is_accepted = |event: &&PerfEvent| {
            events.iter().any(|(tried, errno)| tried.name == event.name && errno.is_none())
        };
        for group in &groups {
            let accepted = group.iter().filter(is_accepted).collect_vec();
            if !outside::runs_together(&accepted) {
                let names = accepted.iter().map(|event| &event.name).join(", ");
                let detail =
                    format!("{names} need more counters together than are free; count fewer with -e");
                return check(Verdict::No, &what, detail);
            }
        }
        let refused = events.iter().filter_map(|(event, errno)| Some((&event.name, (*errno)?))).collect_vec();
        let Some(&(_, errno)) = refused.first() else { return check(Verdict::Yes, &what, "") };
        let verdict = if refused.len() < events.len() { Verdict::Partly } else { Verdict::No };
        let names = refused.iter().map(|(name, _)| name).join(", ");
        check(verdict, &what, format!("not {names}: {}", health::refusal(errno, false, paranoid)))
    };
    names.map(one).collect()
}

fn user_reads(pmus: &Pmus) -> Check {
    let (allowed, remedy) = match cfg!(target_arch = "aarch64") {
        true => (
            machine::arm_user_access(machine::read),
            "As root: sysctl kernel.perf_user_access=1 (Linux 5.17 or later)",
        ),
        false => (
            pmus.cores()
                .iter()
                .all(|pmu| pmus.read(&format!("{pmu}/rdpmc")).is_some_and(|setting| setting != "0")),
            "As root: echo 1 > /sys/bus/event_source/devices/cpu/rdpmc",
        ),
    };
    match allowed {
        true => check(Verdict::Yes, "user-space reads", ""),
        false => check(
            Verdict::No,
            "user-space reads",
            format!("each region's edge makes a system call. {remedy}"),
        ),
    }
}

fn energy() -> Check {
    let is_readable = |meter: &Meter| match &meter.counter {
        Counter::File(path) => machine::read(path).is_some(),
        Counter::Event(code, cpu) => outside::may_count_on_cpu(code, *cpu),
    };
    let sources = energy::sources(machine::read).collect_vec();
    if let Some(source) = sources.iter().find(|source| source.meters.iter().all(is_readable)) {
        return check(Verdict::Yes, "energy", format!("from {}", source.name));
    }
    let remedy = match sources.first().map(|source| &source.meters[0].counter) {
        None => "this host has no RAPL or Cray counters, and no virtual machine has",
        Some(Counter::File(_)) => {
            "only root may read RAPL. As root: chmod a+r /sys/class/powercap/*/energy_uj"
        }
        Some(Counter::Event(..)) => {
            "perf's power events are refused. As root: sysctl kernel.perf_event_paranoid=0"
        }
    };
    check(Verdict::No, "energy", remedy)
}

fn checks(cpu: &str, release: &str) -> Result<Vec<Check>> {
    let paranoid = machine::perf_event_paranoid(machine::read);
    let mut checks = vec![match launch::library() {
        Ok(library) => {
            check(Verdict::Yes, "MPI, stacks, regions", format!("through {}", library.path.display()))
        }
        Err(error) => check(Verdict::No, "MPI, stacks, regions", format!("{error:#}")),
    }];
    checks.push(check(Verdict::Yes, "software counters", "CPU time, page faults and context switches"));
    checks.push(energy());
    let needs_perf =
        if machine::has_safe_cpu_timers(release) { "high sampling rates" } else { "any sampling" };
    checks.push(match refusal_of("cpu-clock")? {
        None => check(Verdict::Yes, needs_perf, ""),
        Some(errno) => check(Verdict::No, needs_perf, cause_and_remedy(errno, paranoid)),
    });
    if let Some(errno) = refusal_of("cycles")? {
        checks.push(check(Verdict::No, "hardware counters", cause_and_remedy(errno, paranoid)));
        return Ok(checks);
    }
    let pmus = Pmus::of_this_machine();
    checks.push(check(Verdict::Yes, "hardware counters", format!("on {}", pmus.cores().join(" and "))));
    checks.extend(sets(cpu, paranoid));
    checks.push(match refusal_of("cycles:uk")? {
        None => check(Verdict::Yes, "--kernel", ""),
        Some(_) => check(Verdict::No, "--kernel", "As root: sysctl kernel.perf_event_paranoid=1"),
    });
    checks.push(user_reads(&pmus));
    if fs::read("/proc/sys/kernel/nmi_watchdog").is_ok_and(|setting| setting.starts_with(b"1")) {
        let detail = "the NMI watchdog may hold one. As root: sysctl kernel.nmi_watchdog=0";
        checks.push(check(Verdict::Partly, "all counters", detail));
    }
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    if hard - soft <= soft / 8 && soft < 1 << 15 {
        let detail = format!(
            "{} descriptors are spare, one for each event on each thread. Raise \"ulimit -Hn\"",
            soft / 8
        );
        checks.push(check(Verdict::Partly, "many threads", detail));
    }
    Ok(checks)
}

impl Doctor {
    pub fn execute(self) -> Result<()> {
        let cpu = machine::cpu_model(machine::read);
        let release = nix::sys::utsname::uname()?.release().to_string_lossy().into_owned();
        let files = Catalogue::shipped(&cpu).files.join(", ");
        let host = machine::host_name();
        let mut out = format!("{}: Linux {release}, CPU {cpu} (event sets: {files})\n\n", text::plain(&host));
        for Check { verdict, what, detail } in checks(&cpu, &release)? {
            let verdict = match verdict {
                Verdict::Yes => "yes",
                Verdict::Partly => "partly",
                Verdict::No => "no",
            };
            let detail = text::wrap(&detail, 48).join(&format!("\n{:32}", ""));
            out += format!("  {verdict:8}{what:22}{detail}").trim_end();
            out += "\n";
        }
        output::print(&out)
    }
}
