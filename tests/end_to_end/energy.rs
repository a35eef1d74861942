//! Energy, from made-up trees that are mounted over `/sys`.

use crate::harness::{Scratch, assert_near, is_root};
use crate::mpis::MPICH;

/// Between its two barriers, rank 0 writes each of its later arguments into the file that the first names.
const SETS_THE_METER: &str = r#"
#include <fcntl.h>
#include <mpi.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    int rank;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int at = 2; at < count; at++) {
        usleep(600000);
        if (!rank && write(open(words[1], O_WRONLY), words[at], strlen(words[at])) < 0) return 1;
    }
    usleep(600000);
    return MPI_Finalize();
}"#;

/// Runs a line with the scratch directory's `tree` in place of a directory of the kernel's.
fn with_tree(scratch: &Scratch, directory: &str, line: &str) -> String {
    let ran = scratch.run(&format!("unshare -m sh -c 'mount --bind tree {directory} && {line}'"));
    ran.out + &ran.err
}

fn joules(scratch: &Scratch) -> f64 {
    let series = scratch.table("p series");
    assert!(series.with("rank", "1").0.iter().all(|row| row.text("energy_j").is_empty()));
    series.0.iter().filter_map(|row| row.text("energy_j").parse::<f64>().ok()).sum()
}

#[test]
fn a_hosts_energy_counts_once_from_rapl_with_its_wrap_and_from_perf() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("meter.c", SETS_THE_METER);
    MPICH.build(&scratch, "meter.c", "");
    let run = format!("rm -rf p; rankscope run -o p -- {} ./program", MPICH.launcher(2));

    for (zone, name) in [("0", "package-0"), ("0:0", "core"), ("1", "psys")] {
        let zone = format!("tree/powercap/intel-rapl:{zone}");
        scratch.run(&format!(
            "mkdir -p {zone}; cd {zone}; echo {name} > name; echo 262000000000 > max_energy_range_uj"
        ));
        scratch.run(&format!("ln meter {zone}/energy_uj 2>/dev/null || echo 261900000000 | tee {zone}/energy_uj && ln -f {zone}/energy_uj meter"));
    }
    let said =
        with_tree(&scratch, "/sys/class", &format!("{run} meter 261960000000 000000000000 000050000000"));
    assert!(said.contains("Energy    150 J"), "{said}");
    assert_near(joules(&scratch), 150.0, 0.01);
    assert_near(
        crate::harness::Table::parse(&scratch.run("rankscope compare p p --table scaling --format csv").out)
            .0[0]
            .number("energy_j"),
        150.0,
        0.01,
    );
    assert!(with_tree(&scratch, "/sys/class", "rankscope doctor").contains("from RAPL"));

    // The kernel's clock of a CPU stands in for the meter. It counts nanoseconds, so this scale makes 100 W.
    scratch.run("rm -r tree; mkdir -p tree/power/events; cd tree/power; echo 1 > type; echo 0 > cpumask");
    scratch.run("cd tree/power/events; echo event=0x00 > energy-pkg; echo 1e-7 > energy-pkg.scale");
    let said = with_tree(&scratch, "/sys/bus/event_source/devices", &run);
    if !scratch.run("rankscope doctor").out.contains("from RAPL") {
        let watts = said.split(" J at ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
        assert_near(watts.unwrap_or(0.0), 100.0, 10.0);
    }
}

#[test]
fn crays_counter_is_read_and_with_no_meter_the_column_is_empty() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    scratch.compile("memory/churn", "");
    scratch.run("mkdir -p tree/cray/pm_counters; echo '1000 J 123 us' > tree/cray/pm_counters/energy");
    let job = "./churn 30; printf 1420 | dd of=tree/cray/pm_counters/energy conv=notrunc; ./churn 1";
    scratch.write(
        "job.py",
        format!("import os, threading\nthreading.Thread(target=os.system, args=['{job}']).start()"),
    );
    let said = with_tree(&scratch, "/sys", "rankscope run -o p -- /usr/bin/python3 job.py");
    assert!(said.contains("Energy    ") && said.contains(" J at "), "{said}");

    scratch.run("rm -r p tree/cray");
    let said = with_tree(&scratch, "/sys", "rankscope run -o p -- ./churn 30; rankscope doctor");
    assert!(!said.contains("Energy") && said.contains("no RAPL"), "{said}");
    assert!(scratch.table("p series").0.iter().all(|row| row.text("energy_j").is_empty()));
}
