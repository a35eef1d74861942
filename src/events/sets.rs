//! Sets of events and their metrics, from TOML files. The files that suit a CPU are laid over one
//! another, and a later one replaces the events, sets and metrics of the same name.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;
use itertools::Itertools;
use rankscope_analyzer::analysis::counters::{TIMES, variables};
use rankscope_analyzer::base::text::suggestion;
use rankscope_format::records::Formula;

macro_rules! shipped {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../sets/", $name, ".toml")))),*] };
}
pub const SHIPPED: [(&str, &str); 12] = shipped!(
    "generic",
    "intel-all",
    "intel",
    "intel-broadwell",
    "intel-icelake",
    "amd-zen",
    "amd-zen2",
    "amd-zen4",
    "amd-zen5",
    "arm-neoverse",
    "arm-neoverse-sve",
    "arm-neoverse-v1"
);

type Groups = Vec<Vec<String>>;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// A regular expression for the CPU models that the file is for.
    cpus: Option<String>,
    #[serde(default)]
    events: IndexMap<String, String>,
    #[serde(default)]
    sets: IndexMap<String, Groups>,
    #[serde(default)]
    metrics: Vec<Formula>,
}

impl File {
    fn parse(text: &str) -> Result<File> {
        let file: File = toml::from_str(text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            anyhow!("line {line}: {}", error.message())
        })?;
        for metric in &file.metrics {
            variables(&metric.formula)
                .map_err(|problem| anyhow!("the formula of {} is wrong: {problem}", metric.name))?;
        }
        Ok(file)
    }

    fn suits(&self, cpu: &str) -> Result<bool> {
        let Some(pattern) = &self.cpus else { return Ok(true) };
        Ok(regex_lite::Regex::new(&format!("^({pattern})$"))
            .context("\"cpus\" is not a regular expression")?
            .is_match(cpu))
    }
}

#[derive(Default)]
pub struct Catalogue {
    pub files: Vec<&'static str>,
    pub events: IndexMap<String, String>,
    pub sets: IndexMap<String, Groups>,
    pub metrics: IndexMap<String, Formula>,
}

impl Catalogue {
    pub fn shipped(cpu: &str) -> Catalogue {
        let mut catalogue = Catalogue::default();
        for (name, text) in SHIPPED {
            let file = File::parse(text).expect("a test parses the shipped files");
            if file.suits(cpu).expect("a test matches the shipped files") {
                catalogue.files.push(name);
                catalogue.lay(file);
            }
        }
        catalogue
    }

    fn lay(&mut self, file: File) {
        self.events.extend(file.events);
        self.sets.extend(file.sets);
        self.metrics.extend(file.metrics.into_iter().map(|metric| (metric.name.clone(), metric)));
    }

    /// Adds a user's file, and returns the groups of all its sets.
    pub fn add_file(&mut self, path: &Path, cpu: &str) -> Result<Groups> {
        let mut add = || {
            let file = File::parse(&rankscope_analyzer::base::files::read_text(path)?)?;
            if !file.suits(cpu)? {
                bail!("it is for other CPUs than this one, {cpu}");
            }
            let groups = file.sets.values().flatten().cloned().collect_vec();
            let names = file.metrics.iter().map(|metric| metric.name.clone()).collect_vec();
            if groups.iter().all(Vec::is_empty) {
                bail!("it names no events under [sets]");
            }
            self.lay(file);
            let counted = groups.iter().flatten().cloned().collect_vec();
            let known = [
                counted.clone(),
                self.formulas_over(counted).into_iter().map(|formula| formula.name).collect(),
            ]
            .concat();
            for name in names.iter().filter(|name| !known.contains(name)) {
                if let Some(missing) = inputs(&self.metrics[name]).find(|input| !known.contains(input)) {
                    let nearest = suggestion(&missing, known.iter().map(String::as_str));
                    bail!(
                        "the formula of {name} needs \"{missing}\", which the file's sets do not count{nearest}"
                    );
                }
            }
            Ok(groups)
        };
        add().with_context(|| format!("in {}", path.display()))
    }

    pub fn groups(&self, set: &str, cpu: &str) -> Result<Groups> {
        match set.to_lowercase().as_str() {
            "all" => Ok(self.sets.values().flatten().cloned().collect()),
            name if self.sets.contains_key(name) => Ok(self.sets[name].clone()),
            "flops" => bail!(
                "the floating-point events of this CPU ({cpu}) are not known; give -s a TOML file that names them"
            ),
            _ => bail!(
                "there is no set \"{set}\"{}",
                suggestion(set, self.sets.keys().map(String::as_str).chain(["all"]))
            ),
        }
    }

    /// The metrics that can be worked out from these events, each after those that it needs.
    pub fn formulas_over(&self, mut known: Vec<String>) -> Vec<Formula> {
        let mut formulas = Vec::new();
        let ready = |known: &[String], formula: &Formula| {
            !known.contains(&formula.name) && inputs(formula).all(|input| known.contains(&input))
        };
        while let Some(formula) = self.metrics.values().find(|formula| ready(&known, formula)) {
            known.push(formula.name.clone());
            formulas.push(formula.clone());
        }
        formulas
    }
}

fn inputs(formula: &Formula) -> impl Iterator<Item = String> {
    variables(&formula.formula).into_iter().flatten().filter(|name| !TIMES.contains(&name.as_str()))
}
