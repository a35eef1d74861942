//! Each folder of the collector and of the analyzer uses only those before it, and so does each probe.

use std::path::{Path, PathBuf};

const COLLECTOR: [&str; 6] = ["sys", "state", "store", "stacks", "probes", "runtime"];
const ANALYZER: [&str; 9] =
    ["base", "model", "symbols", "network", "load", "analysis", "advice", "views", "output"];

fn source(package: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(package).join("src")
}

/// The code of a file, or of all files in a folder, with no comments and no tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    if path.ends_with("tests.rs") {
        return String::new();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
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

/// `others` are the files beside the folders.
fn assert_layers(package: &str, layers: &[&str], others: &[&str]) {
    let mut entries: Vec<_> =
        source(package).read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    entries.retain(|name| !layers.iter().any(|layer| name == layer));
    entries.sort();
    assert_eq!(entries, others);
    for (index, layer) in layers.iter().enumerate() {
        let code = code(&source(package).join(layer));
        assert!(!code.contains("super::super"), "{layer}");
        for used in names_after("crate", &code) {
            // A type that the crate exports at its root would hide which folder it comes from.
            assert!(
                !layers[index + 1..].contains(&used) && !used.starts_with(char::is_uppercase),
                "{layer} uses {used}"
            );
        }
    }
}

#[test]
fn each_folder_of_the_collector_uses_only_those_before_it() {
    assert_layers("collector", &COLLECTOR, &["lib.rs"]);
}

#[test]
fn each_folder_of_the_analyzer_uses_only_those_before_it() {
    assert_layers("analyzer", &ANALYZER, &["builder.rs", "lib.rs"]);
}

/// In the runtime's order.
fn probes() -> Vec<String> {
    let list = code(&source("collector").join("runtime/probes.rs"));
    let entries = list.lines().filter_map(|line| line.trim().strip_prefix('&')?.split_once("::"));
    entries.map(|(module, _)| module.to_owned()).collect()
}

#[test]
fn each_probe_is_listed_and_uses_only_those_before_it() {
    let probes = probes();
    let mut found = 0;
    for entry in source("collector").join("probes").read_dir().unwrap() {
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
    for entry in source("collector").join("runtime").read_dir().unwrap() {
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
