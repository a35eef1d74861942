//! The user's choice of samples and functions.

use itertools::Itertools;
use wildmatch::WildMatch;

use crate::base::error::refuse;
use crate::base::{NumberSet, Result, text};
use crate::model::{Code, FunctionId, Measure, Rank, Sample};

#[derive(Default, Clone)]
pub struct Filter {
    pub threads: Option<NumberSet>,
    /// Show the frames below an MPI routine.
    pub mpi_internals: bool,
    /// Keep only the samples that landed in one of these.
    pub libraries: Vec<String>,
    /// Keep only the samples that have one of these on their stack.
    pub focus: Vec<String>,
    /// Give the time of these to their callers.
    pub hide: Vec<String>,
    /// Functions with less of the total than this are shown as one.
    pub min_share: f64,
}

/// For each function, whether a list of patterns names it. `None` for an empty list.
pub type Chosen = Option<Vec<bool>>;

impl Filter {
    pub fn samples<'a>(
        &'a self,
        rank: &'a Rank,
        measure: &Measure,
    ) -> impl Iterator<Item = Sample> + use<'a> {
        rank.samples_of(measure).filter(move |sample| self.has_thread(sample.thread))
    }

    pub fn has_thread(&self, thread: u32) -> bool {
        self.threads.as_ref().is_none_or(|threads| threads.contains(thread))
    }

    /// Whether every sample counts, so that the time with no sample belongs beside them.
    pub fn keeps_all(&self) -> bool {
        self.threads.is_none() && self.libraries.is_empty() && self.focus.is_empty()
    }

    /// Refuses a pattern that names nothing.
    pub(crate) fn check(&self, code: &Code) -> Result<()> {
        for pattern in self.focus.iter().chain(&self.hide) {
            if !code.functions().any(names_function(code, pattern)) {
                let nearest = text::suggestion(pattern, code.functions().map(|function| code.name(function)));
                refuse!("the profile has no function \"{pattern}\"{nearest}");
            }
        }
        for pattern in &self.libraries {
            if !code.functions().any(names_library(code, pattern)) {
                let nearest = text::suggestion(
                    pattern,
                    code.functions().map(|function| code.module_name(function)).unique(),
                );
                refuse!("the profile has no library \"{pattern}\"{nearest}");
            }
        }
        Ok(())
    }

    pub fn focused(&self, code: &Code) -> Chosen {
        let [_, focus, _] = self.chosen(code);
        focus
    }

    /// The functions of `libraries`, `focus` and `hide`.
    pub(super) fn chosen(&self, code: &Code) -> [Chosen; 3] {
        fn any<T: Fn(FunctionId) -> bool>(code: &Code, tests: Vec<T>) -> Chosen {
            (!tests.is_empty())
                .then(|| code.functions().map(|id| tests.iter().any(|test| test(id))).collect())
        }
        let functions = |patterns: &[String]| {
            any(code, patterns.iter().map(|pattern| names_function(code, pattern)).collect())
        };
        let libraries =
            any(code, self.libraries.iter().map(|pattern| names_library(code, pattern)).collect());
        [libraries, functions(&self.focus), functions(&self.hide)]
    }
}

/// `compute` names `Pair::compute` too, and in Python `Pair.compute`.
fn names_function<'a>(code: &'a Code, pattern: &str) -> impl Fn(FunctionId) -> bool + use<'a> {
    let patterns = [pattern, &format!("*::{pattern}")].map(WildMatch::new);
    let in_python = WildMatch::new(&format!("*.{pattern}"));
    move |function| {
        let name = code.name(function);
        patterns.iter().any(|pattern| pattern.matches(name))
            || code.owner(function).is_some() && in_python.matches(name)
    }
}

/// `libm` names `libm.so.6` too.
fn names_library<'a>(code: &'a Code, pattern: &str) -> impl Fn(FunctionId) -> bool + use<'a> {
    let pattern = text::file_name(pattern);
    let patterns = [pattern, &format!("{pattern}.*")].map(WildMatch::new);
    move |function| patterns.iter().any(|pattern| pattern.matches(code.module_name(function)))
}
