//! Other tools' files: Paraver traces, Slurm's topologies, and gprof's counts.

use crate::harness::{ROOT, Scratch, Table, assert_near, skip_outside_ci};

const NAMES: &str = "STATES\n0 Idle\n1 Running\n\nEVENT_TYPE\n0 60000019 User function\nVALUES\n1 solve\n2 smooth\n\n\
                     EVENT_TYPE\n0 30000000 Sampled functions\n0 30000001 Depth 1\nVALUES\n3 main\n4 kernel\n";

/// A trace of 2 s, with these applications and records. Times are in milliseconds.
fn trace(scratch: &Scratch, applications: &str, records: &[&str]) {
    scratch.write("t.pcf", NAMES);
    scratch.write(
        "t.prv",
        format!("#Paraver (02/03/2025 at 04:05):2000_ms:1(4):{applications}\n{}\n", records.join("\n")),
    );
}

fn factor(efficiency: &Table, name: &str) -> f64 {
    efficiency.one("metric", name).number("value")
}

#[test]
fn a_traces_factors_and_rates_are_over_all_its_threads() {
    let scratch = Scratch::new();
    let records = [
        "1:1:1:1:1:0:2000:1",
        "1:2:1:1:2:0:500:1",
        "1:2:1:1:2:500:2000:0",
        "2:2:1:1:2:500:42000059:1500000000",
        "2:1:1:1:1:2000:42000059:6000000000",
    ];
    trace(&scratch, "1:1(2:1),0", &records);
    let efficiency = scratch.table("t.prv efficiency");
    assert_eq!(
        ["parallel_efficiency", "load_balance", "ghz"].map(|name| factor(&efficiency, name)),
        [0.625, 0.625, 3.0]
    );
}

#[test]
fn what_is_recorded_inside_a_burst_counts_and_what_is_impossible_does_not() {
    let scratch = Scratch::new();
    let records = [
        "1:1:1:1:1:0:2000:1",
        "2:1:1:1:1:0:60000019:1",
        "2:1:1:1:1:500:30000000:4:30000001:3:42000050:300:42000059:100:42000008:5",
        "2:1:1:1:1:600:60000019:2",
        "2:1:1:1:1:1000:30000000:4:30000001:3:42000050:300:42000059:100:42000008:9000000000000000000",
        "2:1:1:1:1:1100:60000019:0",
        "2:1:1:1:1:1500:30000000:3:42000050:300:42000059:100:42000008:5",
        "2:1:1:1:1:2000:60000019:0:42000050:300:42000059:100:42000008:5",
    ];
    trace(&scratch, "1:1(1:1),0", &records);
    assert_eq!(factor(&scratch.table("t.prv efficiency"), "ipc"), 3.0);
    assert_eq!(
        scratch.table("t.prv counters").with("region", "(run)").lines("event value"),
        ["cycles 400", "instructions 1200"]
    );
    assert!(
        scratch
            .table("t.prv health")
            .one("problem", "impossible_readings")
            .text("advice")
            .contains("cache-misses")
    );
    let functions = scratch.table("t.prv functions");
    assert_eq!([functions.total_of("main"), functions.total_of("kernel")], [1.5, 1.0]);
    assert_eq!(
        scratch.table("t.prv regions").lines("region calls total_s self_s"),
        ["solve 1 2.0 1.5", "solve/smooth 1 0.5 0.5"]
    );
}

#[test]
fn each_application_of_a_trace_is_a_job() {
    let scratch = Scratch::new();
    let records = ["1:1:1:1:1:0:2000:1", "1:2:1:2:1:0:1000:1", "1:2:1:2:1:1000:2000:0", "1:3:2:1:1:0:500:1"];
    trace(&scratch, "2:2(1:1,1:1),0:1(1:1),0", &records);
    let efficiency = scratch.table("t.prv efficiency");
    assert_eq!(efficiency.with("metric", "parallel_efficiency").lines("job value"), ["0 0.75", "1 0.25"]);
}

#[test]
fn real_traces_of_threads_and_of_samples_give_their_known_values() {
    let data = format!("{ROOT}/../shared/data");
    if !std::path::Path::new(&data).join("namd").exists() {
        return skip_outside_ci("the traces of ImageMagick and namd are not beside the project");
    }
    let scratch = Scratch::new();
    let threads = |count| scratch.table(&format!("{data}/imagemagick/omp{count}.prv.gz efficiency"));
    assert_near(factor(&threads(1), "parallel_efficiency"), 0.9953, 5e-5);
    assert_near(factor(&threads(4), "parallel_efficiency"), 0.4885, 5e-5);
    assert_near(factor(&threads(4), "load_balance"), 0.4954, 5e-5);
    let namd = format!("{data}/namd/444.namd.prv.gz");
    let counters = scratch.table(&format!("{namd} counters")).with("region", "(compute)");
    assert_eq!(counters.one("event", "instructions").text("raw_value"), "721065689029");
    assert_eq!(counters.one("event", "cycles").text("raw_value"), "421540135910");
    assert!(scratch.run(&format!("rankscope report {namd} functions")).out.contains("27,829 samples"));
}

#[test]
fn slurms_trees_and_blocks_give_the_hops_between_the_hosts_that_are_named() {
    let scratch = Scratch::new();
    scratch.write("pairs.csv", "source,destination,bytes\n0,1,5\n2,3,5\n");
    let leaves = "SwitchName=s1 Level=0 Nodes=n[1-4]\nSwitchName=s2 Level=0 Nodes=n[5-8]\n";
    let blocks = "BlockName=b1 Nodes=n[1-2]\nBlockName=b2 Nodes=n[3-4]\nBlockName=b3 Nodes=n[5-6]\nBlockName=b4 Nodes=n[7-8]\n";
    for (topology, hosts, before, after) in [
        (format!("{leaves}SwitchName=s3 Switches=s[1-2]"), "n1,n5,n2,n6", "4.00", "2.00"),
        (
            format!("{leaves}SwitchName=s3 Level=1 Nodes=n[1-8] Switches=s[1-2]"),
            "n1,n5,n2,n6",
            "4.00",
            "2.00",
        ),
        (format!("{blocks}BlockSizes=2,4"), "n1,n5,n3,n7", "6.00", "4.00"),
        (blocks.to_owned(), "n1,n5,n2,n6", "4.00", "2.00"),
    ] {
        scratch.write("topology", &topology);
        let ran = scratch.run(&format!(
            "rankscope map pairs.csv --topology slurm:topology --hosts {hosts} --format hostfile"
        ));
        let hops = ran.err.lines().find(|line| line.contains("average hops")).unwrap();
        assert_eq!(hops.split_whitespace().skip(2).collect::<Vec<_>>(), [before, after], "{topology}");
        let is_low: Vec<bool> = ran.out.lines().map(|host| host < "n5").collect();
        assert!(ran.out.lines().all(|host| hosts.contains(host)) && is_low[0] == is_low[1], "{}", ran.out);
    }
}

#[test]
fn a_gmon_file_is_read_whichever_linker_made_its_program() {
    let scratch = Scratch::new();
    for linker in ["bfd", "gold", "lld"] {
        scratch.compile(
            "numbers/mapped",
            &format!("-pg -fno-omit-frame-pointer -fno-inline -fuse-ld={linker} && ./mapped"),
        );
        let functions = scratch.table("gmon.out functions --executable mapped");
        assert_eq!(functions.one("function", "filled").text("calls"), "3", "{linker}");
    }
}
