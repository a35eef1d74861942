//! Each folder of the collector uses only those before it, and so does each probe.

use std::path::{Path, PathBuf};

const LAYERS: [&str; 6] = ["sys", "state", "store", "stacks", "probes", "runtime"];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The code of a file, or of all files in a folder, with no comments.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The names that follow `prefix` in a path, as `a` does in `prefix::a::x`, and `a` and `b` in `prefix::{a, b}`.
fn names_after<'a>(prefix: &str, code: &'a str) -> Vec<&'a str> {
    let first_word = |text: &'a str| {
        text.trim_start().split(|letter: char| !letter.is_alphanumeric() && letter != '_').next()
    };
    let mut names = Vec::new();
    for rest in code.split(&format!("{prefix}::")).skip(1) {
        match rest.strip_prefix('{').and_then(|list| list.split_once('}')) {
            Some((list, _)) => names.extend(list.split(',').filter_map(first_word)),
            None => names.extend(first_word(rest)),
        }
    }
    names
}

#[test]
fn each_folder_uses_only_those_before_it() {
    let mut entries: Vec<_> = source().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    entries.retain(|name| !LAYERS.iter().any(|layer| name == layer));
    assert_eq!(entries, ["lib.rs"]);
    for (index, layer) in LAYERS.iter().enumerate() {
        let code = code(&source().join(layer));
        assert!(!code.contains("super::super"), "{layer}");
        for used in names_after("crate", &code) {
            assert!(!LAYERS[index + 1..].contains(&used), "{layer} uses {used}");
        }
    }
}

/// In the runtime's order.
fn probes() -> Vec<String> {
    let list = code(&source().join("runtime/probes.rs"));
    let entries = list.lines().filter_map(|line| line.trim().strip_prefix('&')?.split_once("::"));
    entries.map(|(module, _)| module.to_owned()).collect()
}

#[test]
fn each_probe_is_listed_and_uses_only_those_before_it() {
    let probes = probes();
    let mut found = 0;
    for entry in source().join("probes").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if ["mod", "probe"].contains(&name) {
            continue;
        }
        let index =
            probes.iter().position(|probe| probe == name).unwrap_or_else(|| panic!("{name} is not listed"));
        let code = code(&path);
        for used in [names_after("probes", &code), names_after("super", &code)].concat() {
            assert!(!probes[index + 1..].iter().any(|later| later == used), "{name} uses {used}");
        }
        found += 1;
    }
    assert_eq!(found, probes.len());
}

#[test]
fn the_runtime_knows_the_probes_only_as_a_list() {
    for entry in source().join("runtime").read_dir().unwrap() {
        let path = entry.unwrap().path();
        if !path.ends_with("probes.rs") {
            let code = code(&path);
            assert!(
                names_after("crate::probes", &code).iter().all(|&used| used == "probe"),
                "{}",
                path.display()
            );
        }
    }
}
