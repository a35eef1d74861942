use std::collections::BTreeSet;
use std::fs;

use rankscope_analyzer::analysis::counters::{Count, Metrics, Reading};
use rankscope_format::settings::EventCode;

use super::*;

/// One model for each shipped file, and one that only the generic file suits.
const CPUS: [&str; 11] = [
    "unknown",
    "GenuineIntel-6-55",
    "GenuineIntel-6-8F",
    "AuthenticAMD-23-31",
    "AuthenticAMD-25-1",
    "AuthenticAMD-25-11",
    "AuthenticAMD-26-2",
    "0x41-0xd0c",
    "0x41-0xd4f",
    "0x41-0xd40",
    "GenuineIntel-6-4F",
];

fn machine(files: &[(&str, &str)]) -> (tempfile::TempDir, Pmus) {
    let root = tempfile::tempdir().unwrap();
    for (path, contents) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    let pmus = Pmus { root: root.path().into() };
    (root, pmus)
}

fn choose(events: &str, sets: &str, cpu: &str, pmus: &Pmus) -> Result<Events> {
    let words = |list: &str| list.split_terminator(' ').map(String::from).collect();
    Choice { events: words(events), sets: words(sets), kernel: false }.resolve_on(cpu, pmus)
}

fn codes(events: &Events) -> Vec<(u32, u64)> {
    events
        .groups
        .iter()
        .flatten()
        .flat_map(|event| &event.codes)
        .map(|code| (code.kind, code.config[0]))
        .collect()
}

/// The metrics of these counts over this many seconds.
fn metrics(formulas: &[Formula], counts: &[(&'static str, u64)], seconds: f64) -> Vec<(String, f64)> {
    let counts =
        counts.iter().map(|&(event, value)| Count { event, value: Some(value), running_fraction: Some(1.0) });
    let reading = Reading {
        groups: vec![counts.collect()],
        wall: Some((seconds * 1e9).round() as u64),
        ..Reading::default()
    };
    Metrics::new(formulas)
        .of(&reading)
        .into_iter()
        .filter_map(|metric| Some((metric.formula.name.clone(), metric.value?)))
        .collect()
}

fn rounded(metrics: &[(String, f64)], name: &str) -> String {
    format!("{:.3}", metrics.iter().find(|(found, _)| found == name).unwrap().1)
}

#[test]
fn ibms_hpmcount_example_comes_out_of_the_shipped_formulas() {
    let counts = [("fp-plain-ops", 4_000_225), ("fp-fma-ops", 11_000_076)];
    let formulas = Catalogue::shipped("unknown").formulas_over(counts.map(|(name, _)| name.into()).into());
    let values = metrics(&formulas, &counts, 0.057595);
    assert_eq!(rounded(&values, "flop"), "26000377.000");
    assert_eq!(rounded(&values, "mflops"), "451.435");
    assert_eq!(rounded(&values, "fma_percentage"), "146.665");
}

#[test]
fn amds_events_give_the_same_example() {
    let formulas = choose("", "flops", "AuthenticAMD-26-2", &machine(&[]).1).unwrap().formulas;
    let values = metrics(&formulas, &[("fp-ops", 26_000_377), ("fp-mac-ops", 22_000_152)], 0.057595);
    assert_eq!([rounded(&values, "mflops"), rounded(&values, "fma_percentage")], ["451.435", "146.665"]);
}

#[test]
fn each_cpu_gets_its_own_floating_point_codes() {
    let (_root, pmus) = machine(&[]);
    let first = |cpu| codes(&choose("", "flops", cpu, &pmus).unwrap())[0].1;
    assert_eq!(
        CPUS[1..7].iter().copied().map(first).collect_vec(),
        [0x03C7, 0x03C7, 0x0F03, 0x0F03, 0x1F03, 0x0F03]
    );
    assert!(choose("", "flops", "unknown", &pmus).is_err());
}

#[test]
fn every_shipped_set_resolves_and_every_shipped_metric_is_counted_by_one_set() {
    let (_root, pmus) = machine(&[]);
    let mut files = BTreeSet::new();
    let mut defined = BTreeSet::new();
    let mut reached = BTreeSet::new();
    for cpu in CPUS {
        let catalogue = Catalogue::shipped(cpu);
        files.extend(catalogue.files.iter().copied());
        defined.extend(catalogue.metrics.values().map(|metric| metric.formula.clone()));
        for set in catalogue.sets.keys().map(String::as_str).chain(["all"]) {
            let events = choose("", set, cpu, &pmus).unwrap();
            let names = events
                .accounted
                .iter()
                .map(|event| event.name())
                .chain(events.groups.iter().flatten().map(|event| event.name.as_str()));
            let counts = names
                .zip(1u64..)
                .map(|(event, n)| Count { event, value: Some(n * n), running_fraction: Some(1.0) })
                .collect();
            let reading = Reading {
                groups: vec![counts],
                wall: Some(1),
                rank_wall: Some(1),
                user: Some(1),
                cpu: Some(1),
                ..Reading::default()
            };
            assert!(
                Metrics::new(&events.formulas).of(&reading).iter().all(|metric| metric.value.is_some()),
                "{set} on {cpu}"
            );
            reached.extend(events.formulas.into_iter().filter(|_| set != "all").map(|metric| metric.formula));
        }
    }
    assert_eq!(files.len(), sets::SHIPPED.len());
    // These two are for users' files, on CPUs that count FMAs apart.
    assert_eq!(defined.difference(&reached).collect_vec(), ["{fp-fma-ops}", "{fp-plain-ops} + 2 * {fma}"]);
}

#[test]
fn names_get_the_codes_of_the_kernels_header() {
    let events = choose(
        "CPU-Cycles,branch-misses,dTLB-load-misses,r1c7,cs,cpu-migrations",
        "",
        "unknown",
        &machine(&[]).1,
    )
    .unwrap();
    assert_eq!(codes(&events), [(0, 0), (0, 5), (3, 0x10003), (4, 0x1C7), (1, 4)]);
    assert_eq!(events.accounted, [Accounted::ContextSwitches]);
    assert_eq!(events.groups[0][0].name, "cycles");
}

#[test]
fn the_pmu_form_spreads_fields_over_their_bits() {
    let (_root, pmus) = machine(&[
        ("cpu/type", "4\n"),
        ("cpu/format/event", "config:0-7,32-35\n"),
        ("cpu/format/umask", "config:8-15\n"),
        ("cpu/format/latency", "config1:0-15\n"),
        ("cpu/events/stalls", "event=0x1a0,umask=0x1e\n"),
    ]);
    let events =
        choose("{cpu/event=0x1a0,umask=1,latency=3/,cpu/stalls/},stalls", "", "unknown", &pmus).unwrap();
    assert_eq!(events.groups[0][0].codes, [EventCode { kind: 4, config: [0x1_0000_01A0, 3, 0] }]);
    assert_eq!(codes(&events)[1..], [(4, 0x1_0000_1EA0); 2]);
    let message = format!("{:#}", choose("cpu/umask=256/", "", "unknown", &pmus).err().unwrap());
    assert!(message.contains("256 does not fit in umask"), "{message}");
}

#[test]
fn a_hybrid_cpu_counts_on_both_its_pmus() {
    let (_root, pmus) = machine(&[
        ("cpu_atom/type", "10"),
        ("cpu_atom/cpus", "8-15"),
        ("cpu_core/type", "4"),
        ("cpu_core/cpus", "0-7"),
    ]);
    assert_eq!(
        codes(&choose("instructions", "", "unknown", &pmus).unwrap()),
        [(0, 10 << 32 | 1), (0, 4 << 32 | 1)]
    );
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    let (_root, pmus) = machine(&[]);
    let message = |events, sets| choose(events, sets, "unknown", &pmus).err().unwrap().to_string();
    assert!(message("instrutions", "").ends_with("the nearest is \"instructions\""));
    assert!(message("", "cahce").ends_with("the nearest is \"cache\""));
}

#[test]
fn no_shipped_group_needs_more_counters_than_are_free_with_smt_and_the_watchdog() {
    // The general counters that a thread has, less one where the watchdog takes it. On Intel and Arm it takes the
    // fixed one for cycles.
    let general = [4, 4, 8, 5, 5, 5, 5, 6, 6, 6, 4];
    let (_root, pmus) = machine(&[]);
    for (cpu, general) in CPUS.into_iter().zip(general) {
        let needs = |event: &PerfEvent| match event.name.as_str() {
            "instructions" if cpu.starts_with("GenuineIntel") || cpu == "unknown" => 0,
            "fp-ops" | "fp-mac-ops" => 2,
            _ => 1,
        };
        for set in Catalogue::shipped(cpu).sets.keys() {
            for group in choose("", set, cpu, &pmus).unwrap().groups {
                assert!(group.iter().map(needs).sum::<u32>() <= general, "{set} on {cpu}: {group:?}");
            }
        }
    }
}

#[test]
fn each_cpu_says_which_event_misses_its_last_cache() {
    let (_root, pmus) = machine(&[]);
    let code = |cpu| {
        let events = choose("", "default", cpu, &pmus).unwrap();
        let name = rankscope_analyzer::model::last_level_event(&events.formulas)?;
        Some(events.groups.iter().flatten().find(|event| event.name == name)?.codes[0].config[0])
    };
    let cpus = ["GenuineIntel-6-97", "AuthenticAMD-23-31", "AuthenticAMD-25-1", "0x41-0xd0c", "unknown"];
    assert_eq!(cpus.map(code), [Some(3), Some(0x4843), Some(0x4844), Some(0x37), None]);
}

#[test]
fn models_that_differ_from_their_families_get_their_own_events() {
    let event = |cpu, name: &str| Catalogue::shipped(cpu).events[name].clone();
    assert_eq!(event("GenuineIntel-6-4F", "recovery-cycles"), "r100030d");
    assert_eq!(event("GenuineIntel-6-55", "recovery-cycles"), "r010d");
    assert_eq!(event("0x41-0xd0c", "branches"), "r21");
    for (model, is_zen_4) in
        [(0x01, false), (0x11, true), (0x21, false), (0x30, false), (0x50, false), (0x61, true), (0xA0, true)]
    {
        assert_eq!(
            Catalogue::shipped(&format!("AuthenticAMD-25-{model:X}")).files.contains(&"amd-zen4"),
            is_zen_4
        );
    }
    let (_root, pmus) =
        machine(&[("msr/type", "9"), ("msr/format/event", "config:0-63"), ("msr/events/tsc", "event=0x00")]);
    assert!(choose("msr/tsc/", "", "unknown", &pmus).unwrap().groups[0][0].kernel);
}
