//! Real traces of the plasma code EPOCH, against the factors that BSC's tools give for them. They are
//! from NAG's PyPOP, and lie in `../shared/data/epoch` or where `RANKSCOPE_TEST_EPOCH` says.

use crate::harness::{ROOT, Scratch, Table, assert_near};

/// Links them into the scratch directory.
pub fn with_epoch() -> Option<Scratch> {
    let directory = std::env::var("RANKSCOPE_TEST_EPOCH").unwrap_or(format!("{ROOT}/../shared/data/epoch"));
    if !std::path::Path::new(&directory).is_dir() {
        crate::harness::skip_outside_ci(&format!("the EPOCH traces are not in {directory}"));
        return None;
    }
    let scratch = Scratch::new();
    scratch.run(&format!("ln -s '{directory}'/* ."));
    Some(scratch)
}

#[test]
fn efficiencies_and_scaling_match_the_model_factors() {
    let Some(scratch) = with_epoch() else { return };
    let factors = scratch.read("modelfactors.csv");
    let reference = |name: &str, at: usize| {
        factors
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .split(';')
            .nth(at + 1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let series =
        Table::parse(&scratch.run("rankscope compare epoch_*.prv.gz --table scaling --format csv").out);
    for (at, ranks) in [1, 2, 4, 8, 16].into_iter().enumerate() {
        let own = scratch.table(&format!("epoch_{ranks}proc.prv.gz efficiency"));
        let value = |name: &str| {
            own.with("metric", name)
                .0
                .first()
                .map_or_else(|| series.0[at].number(name), |row| row.number("value"))
        };
        let percentages = [
            ("parallel_efficiency", "Parallel efficiency"),
            ("load_balance", "Load balance"),
            ("communication_efficiency", "Communication efficiency"),
            ("computation_scaling", "Computation scalability"),
            ("global_efficiency", "Global efficiency"),
            ("ipc_scaling", "IPC scalability"),
            ("instruction_scaling", "Instruction scalability"),
            ("frequency_scaling", "Frequency scalability"),
        ];
        for (ours, theirs) in percentages {
            assert_near(100.0 * value(ours) / reference(theirs, at), 1.0, 1e-6);
        }
        for (ours, theirs) in [
            ("ipc", "Average IPC"),
            ("speedup", "Speedup"),
            ("useful_instructions", "#Useful instructions (total)"),
        ] {
            assert_near(value(ours) / reference(theirs, at), 1.0, 1e-6);
        }
        for (ours, theirs) in
            [("serialization", "Serialization efficiency"), ("transfer", "Transfer efficiency")]
        {
            assert_near(100.0 * value(ours), reference(theirs, at), 1.0);
        }
    }
    assert_eq!(scratch.table("epoch_2proc.prv.gz ranks").0[0].cells("user_s max_rss_bytes init_s"), "  ");
}

#[test]
fn the_ranks_align_and_the_same_main_phases_appear_at_every_size() {
    let Some(scratch) = with_epoch() else { return };
    for ranks in [4, 8, 16] {
        let phases = scratch.table(&format!("epoch_{ranks}proc.prv.gz phases"));
        assert_eq!(
            phases.0[0].cells("function bursts"),
            format!("partlist::partlist_sendrecv {}", 10 * ranks)
        );
        assert_eq!(phases.one("function", "set_plasma_frequency_dt").number("bursts"), f64::from(ranks));
        assert!(phases.0[0].number("spmd_score") > 0.99);
        assert_eq!(scratch.table(&format!("epoch_{ranks}proc.prv.gz iterations")).0.len(), 10);
    }
}
