//! Profiles that released versions wrote, which every later version must read alike.

use std::path::Path;

use crate::harness::{ROOT, Scratch, Table, assert_near};

/// Columns may be added, and later releases may judge the same figures better. Every other cell must stay.
fn is_judgement(file: &str, column: &str) -> bool {
    matches!((file, column), ("findings.csv", _) | ("health.csv", "advice") | ("phases.csv", "function"))
}

#[test]
fn format_1_profiles_give_the_tables_that_their_own_release_gave() {
    let scratch = Scratch::new();
    for name in ["default", "traced", "killed", "openmp-and-files", "regions"] {
        let stored = Path::new(ROOT).join("tests/profiles/format-1").join(name);
        scratch.run(&format!("rankscope export '{}/profile' --all -o {name}", stored.display()));
        let files: Vec<_> = stored.join("tables").read_dir().unwrap().map(Result::unwrap).collect();
        assert!(files.len() > 10, "{name} has its tables");
        for file in files {
            let file_name = file.file_name().into_string().unwrap();
            let table = format!("{name}/{file_name}");
            let expected = Table::parse(&std::fs::read_to_string(file.path()).unwrap());
            let found = Table::parse(&scratch.read(&table));
            let all = expected.0[0].0.keys();
            assert!(all.clone().all(|column| found.0[0].0.contains_key(column)), "{table} keeps its columns");
            for column in all.filter(|column| !is_judgement(&file_name, column)) {
                let cells = |table: &Table| table.0.iter().map(|row| row.cells(column)).collect::<Vec<_>>();
                assert_eq!(cells(&found), cells(&expected), "{table}: {column}");
            }
        }
    }
}

/// Both ranks of this run had their cores for only half of the time, which format 1 cannot tell from sleep.
#[test]
fn a_format_1_profile_has_the_parts_of_the_ledger_that_it_measured() {
    let scratch = Scratch::new();
    let profile = format!("'{ROOT}/tests/profiles/format-1/default/profile'");
    let time = scratch.table(&format!("{profile} time")).with("rank", "0");
    let rank = scratch.table(&format!("{profile} ranks")).one("rank", "0");
    let seconds = |part| time.one("part", part).number("time_s");
    assert_near(seconds("mpi_wait") + seconds("mpi_transfer"), rank.number("mpi_s"), 1e-6);
    assert_eq!(time.with("time_s", "").lines("part"), ["blocked", "no_core", "profiler", "system"]);
    assert_eq!(scratch.table(&format!("{profile} findings")).lines("kind"), ["unexplained"]);
}
