//! Profiles that released versions wrote, which every later version must read alike.

use std::path::Path;

use crate::harness::{ROOT, Scratch, Table};

/// Sentences may be reworded, and columns may be added. Every other cell must stay.
const PROSE: [&str; 1] = ["advice"];

#[test]
fn format_1_profiles_give_the_tables_that_their_own_release_gave() {
    let scratch = Scratch::new();
    for name in ["default", "traced", "killed", "openmp-and-files", "regions"] {
        let stored = Path::new(ROOT).join("tests/profiles/format-1").join(name);
        scratch.run(&format!("rankscope export '{}/profile' --all -o {name}", stored.display()));
        let files: Vec<_> = stored.join("tables").read_dir().unwrap().map(Result::unwrap).collect();
        assert!(files.len() > 10, "{name} has its tables");
        for file in files {
            let table = format!("{name}/{}", file.file_name().display());
            let expected = Table::parse(&std::fs::read_to_string(file.path()).unwrap());
            let found = Table::parse(&scratch.read(&table));
            let names = expected.0[0].0.keys().map(String::as_str).filter(|name| !PROSE.contains(name));
            let columns = names.collect::<Vec<_>>().join(" ");
            let rows = |table: &Table| table.0.iter().map(|row| row.cells(&columns)).collect::<Vec<_>>();
            assert_eq!(rows(&found), rows(&expected), "{table}: {columns}");
        }
    }
}
