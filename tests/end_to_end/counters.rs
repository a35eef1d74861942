//! `stat`, `doctor` and counters, as far as a machine with no PMU can show them.

use crate::harness::{Scratch, Table, assert_near};
use crate::mpis::{self, OPEN_MPI};

/// A figure of all ranks together, from the file of `stat --csv`.
pub fn total(table: &Table, region: &str, name: &str) -> f64 {
    table.one("rank region name", &format!(" {region} {name}")).number("value")
}

#[test]
fn totals_over_threads_and_children_agree_with_perf_stat() {
    let scratch = Scratch::new();
    scratch.compile("regions/pages", "$(rankscope flags)");
    let job = "sh -c './pages; ./pages'";
    let ran = scratch.run(&format!("XDG_CACHE_HOME=$PWD rankscope stat --csv s.csv -- {job}"));
    assert!(ran.out.is_empty() && ran.err.contains("involuntary switches"), "{}", ran.err);
    assert_eq!(
        scratch.run("ls -d *.rankscope rankscope/stat-* 2>/dev/null; true").out,
        "",
        "no profile is kept"
    );
    let ours = Table::parse(&scratch.read("s.csv"));
    assert_eq!(total(&ours, "outer", "page-faults"), 2.0 * 8400.0);

    let perf = scratch.attempt(&format!("perf stat -x, -e page-faults {job}"));
    let Some(theirs) = perf.err.split(',').next().and_then(|count| count.parse::<f64>().ok()) else {
        assert!(perf.status.code() != Some(127), "perf is not installed");
        return crate::harness::skip(&format!("perf cannot count here: {}", perf.err));
    };
    // Loading the collector costs each of the three processes a few hundred.
    assert_near(total(&ours, "(run)", "page-faults"), theirs, 0.05 * theirs);
    assert_near(total(&ours, "(run)", "minor_faults"), theirs, 0.05 * theirs);
}

#[test]
fn stat_sums_ranks_in_both_forms_and_keeps_spinning_out_of_compute() {
    let scratch = Scratch::new();
    for mpi in mpis::all() {
        mpi.build(&scratch, "$P/counters/spin_in_mpi.c", "");
        let stat = "rankscope stat --per-rank --csv s.csv --";
        let launcher = mpi.launcher(2);
        for line in [format!("{stat} {launcher} ./program"), format!("{launcher} {stat} ./program")] {
            let err = scratch.run(&line).err;
            assert_eq!(
                ["--- rank 0", "--- rank 1", "(compute) by rank"].map(|text| err.matches(text).count()),
                [1; 3],
                "{err}"
            );
            let table = Table::parse(&scratch.read("s.csv"));
            let cpu =
                |key: &str| table.one("rank region name", &format!("{key} task-clock")).number("value") / 1e9;
            assert_near(cpu("0 (compute)"), 0.6, 0.05);
            assert_near(cpu("1 (compute)"), 0.15, 0.05);
            assert!(cpu("1 (run)") > 0.25, "{err}");
            assert_near(cpu(" (run)"), cpu("0 (run)") + cpu("1 (run)"), 1e-6);
        }
    }
}

#[test]
fn static_and_setuid_programs_get_their_totals_and_the_reason() {
    let scratch = Scratch::new();
    scratch.compile("regions/pages", "-static $(rankscope flags)");
    let ran = scratch.run("rankscope stat --csv s.csv -- ./pages && rankscope run -o p -- ./pages");
    assert_eq!(ran.err.matches("statically linked").count(), 2, "{}", ran.err);
    assert_near(total(&Table::parse(&scratch.read("s.csv")), "(run)", "page-faults"), 8500.0, 100.0);

    let launched = format!("{} rankscope stat --csv s.csv -- ./pages", OPEN_MPI.launcher(2));
    scratch.run(&launched);
    assert_near(total(&Table::parse(&scratch.read("s.csv")), "(run)", "page-faults"), 17000.0, 200.0);

    // Either way, the program's owner is not the user.
    let ran = scratch.run(
        "if [ $UID = 0 ]; then install -o nobody -m 4755 /bin/echo own; rankscope stat -- ./own --version
         else rankscope stat -- su --version; fi",
    );
    assert!(
        ran.err.contains("setuid") && ran.err.contains("wall time") && !ran.out.is_empty(),
        "{}",
        ran.err
    );
}

#[test]
fn hundreds_of_threads_take_none_of_the_programs_descriptors() {
    let scratch = Scratch::new();
    scratch.compile("counters/crowd", "$(rankscope flags)");
    let out = |tool: &str| scratch.run(&format!("ulimit -Sn 256; {tool} ./crowd")).out;
    assert_eq!(out("rankscope run -o p --rate 1000 -e cpu-clock,alignment-faults --"), out(""));
    assert_eq!(scratch.table("p regions").lines("region calls"), ["crowd 300"]);
}

#[test]
fn stat_passes_the_status_on_and_refuses_mistakes_before_running() {
    let scratch = Scratch::new();
    assert_eq!(scratch.attempt("rankscope stat -- sh -c 'exit 7'").status.code(), Some(7));
    scratch.refused("rankscope stat -e cylces -- echo ran", "the nearest is \"cycles\"");
    scratch.refused("rankscope stat --csv no/where.csv -- echo ran", "cannot write no/where.csv");
}

#[test]
fn a_users_own_set_gives_its_metric() {
    let scratch = Scratch::new();
    let set = "[sets]\nmine = [[\"minor-faults\"]]\n[[metrics]]\nname = \"twice\"\nformula = \"2 * {minor-faults}\"\nabove = 1\nsuggests = \"touch less\"\n";
    scratch.write("mine.toml", format!("\u{FEFF}{}", set.replace('\n', "\r\n")));
    assert!(scratch.run("rankscope stat -s mine.toml --csv s.csv -- sleep 0.02").err.contains("touch less"));
    let table = Table::parse(&scratch.read("s.csv"));
    assert_eq!(total(&table, "(run)", "twice"), 2.0 * total(&table, "(run)", "minor-faults"));
    scratch.write("mine.toml", set.replace("{minor-faults}", "{minor-fault}"));
    scratch.refused("rankscope stat -s mine.toml -- echo ran", "the nearest is \"minor-faults\"");
}

#[test]
fn doctor_names_the_cause_and_the_remedy() {
    let scratch = Scratch::new();
    scratch.compile("harm/forbid_perf", "");
    let out = scratch.run("./forbid_perf rankscope doctor | tr -s ' \\n' ' '").out;
    assert!(out.contains("yes software counters") && out.contains("no hardware counters"), "{out}");
    assert!(out.contains("forbids perf_event_open. Allow") || out.contains("perf_event_paranoid=2"), "{out}");
}
