use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use rankscope_analyzer::advice::compare::Comparison;
use rankscope_analyzer::advice::scaling;
use rankscope_analyzer::base::text;
use rankscope_analyzer::load::Events;
use rankscope_analyzer::output::Grid;
use rankscope_analyzer::output::html::{self, Changes};
use rankscope_analyzer::views;

use super::analysis::{self, Analysis};
use super::output::{self, TableFormat, with_progress};

/// Show what changed between two runs, or how a series of runs scales
#[derive(clap::Args)]
pub struct Compare {
    /// Runs on different numbers of ranks are put in that order
    #[arg(required = true, num_args = 2.., value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// Only this table [default: all, or as CSV or JSON, scaling]
    #[arg(long, value_enum, ignore_case = true)]
    table: Option<Which>,
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE", requires = "format")]
    output: Option<PathBuf>,
    /// Fit a model to runs of five sizes or more, and say what will take the time on this many ranks
    #[arg(long, value_name = "RANKS", value_parser = clap::value_parser!(u32).range(1..), conflicts_with_all = ["table", "fail_above"])]
    predict: Option<u32>,
    /// The problem grows with the ranks
    #[arg(long)]
    weak: bool,
    /// End with status 3 if the last run takes longer than the first by more than this, such as 5%
    #[arg(long, value_name = "SHARE", value_parser = text::parse_share)]
    fail_above: Option<f64>,
    /// The most rows in each table of text; 0 prints all
    #[arg(long, value_name = "N", default_value_t = 12)]
    top: usize,
    #[command(flatten)]
    analysis: Analysis,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Csv,
    Json,
    /// One page, which needs no network
    Html,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Which {
    Scaling,
    Functions,
    Mpi,
    Phases,
}

impl Which {
    fn changes(self, comparison: &Comparison) -> Option<Changes> {
        let (subject, title, rows) = match self {
            Which::Scaling => return None,
            Which::Functions => ("function", "Functions", comparison.functions()),
            Which::Mpi => ("routine", "MPI routines", comparison.mpi()),
            Which::Phases => ("phase", "Phases", comparison.phases()),
        };
        Some(Changes { subject, title, rows })
    }
}

impl Compare {
    pub fn execute(self) -> Result<ExitCode> {
        let profiles = self
            .profiles
            .iter()
            .map(|path| self.analysis.open(std::slice::from_ref(path), Events::ForReport))
            .collect::<Result<Vec<_>>>()?;
        let scopes =
            profiles.iter().map(|profile| self.analysis.scope(profile)).collect::<Result<Vec<_>>>()?;
        scopes.iter().for_each(analysis::warn_of_damage);
        let comparison = with_progress("analysing", || Comparison::new(&scopes, self.weak))?;
        if let Some(ranks) = self.predict {
            return self.predict(&comparison, ranks).map(|()| ExitCode::SUCCESS);
        }
        match self.format {
            Some(Format::Csv) => TableFormat::Csv.write(self.table(&comparison), self.output.as_deref())?,
            Some(Format::Json) => TableFormat::Json.write(self.table(&comparison), self.output.as_deref())?,
            Some(Format::Html) => {
                let page =
                    html::comparison(&comparison, self.wants(Which::Scaling), &self.changes(&comparison));
                output::write_to(self.output.as_deref(), |out| out.write_all(page.as_bytes()))?
            }
            None => output::print(&with_progress("analysing", || self.text(&comparison)))?,
        }
        let Some(limit) = self.fail_above else { return Ok(ExitCode::SUCCESS) };
        if let Some(profile) = profiles.iter().find(|profile| {
            profile.ranks().any(|rank| rank.state != rankscope_analyzer::model::State::Finished)
        }) {
            bail!("{} did not finish, so its time cannot be judged", profile.path.display());
        }
        let runtime = |at: usize| {
            comparison
                .scopes
                .iter()
                .position(|scope| std::ptr::eq(scope.profile, &*profiles[at]))
                .map_or(0.0, |place| comparison.points[place].runtime as f64)
        };
        let growth = runtime(scopes.len() - 1) / runtime(0) - 1.0;
        if growth > limit {
            crate::say(format_args!(
                "the run time grew by {}, which is over {}",
                text::percent(growth),
                text::percent(limit)
            ));
        }
        Ok(ExitCode::from(if growth > limit { 3 } else { 0 }))
    }

    fn table<'a>(&self, comparison: &Comparison<'a>) -> views::Table<'a> {
        match self.table.and_then(|which| which.changes(comparison)) {
            Some(changes) => views::compare::changes(changes.subject, changes.rows),
            None => views::compare::scaling(comparison),
        }
    }

    fn predict(&self, comparison: &Comparison, ranks: u32) -> Result<()> {
        let forecast = scaling::forecast(comparison, ranks)?;
        let verdict = text::wrap(&views::compare::verdict(&forecast), output::width()).join("\n");
        if self.format.is_some() && !forecast.is_sound() {
            crate::say(views::compare::verdict(&forecast));
        }
        let table = views::compare::forecast(forecast);
        match self.format {
            Some(Format::Csv) => TableFormat::Csv.write(table, self.output.as_deref()),
            Some(Format::Json) => TableFormat::Json.write(table, self.output.as_deref()),
            Some(Format::Html) => bail!("--predict writes text, CSV or JSON"),
            None => output::print(&format!("{verdict}\n\n{}", Grid::of(table, self.most_rows()))),
        }
    }

    fn most_rows(&self) -> usize {
        super::output::most_rows(self.top)
    }

    fn wants(&self, which: Which) -> bool {
        self.table.is_none_or(|only| only == which)
    }

    fn changes(&self, comparison: &Comparison) -> Vec<Changes> {
        let wanted =
            [Which::Functions, Which::Mpi, Which::Phases].into_iter().filter(|&which| self.wants(which));
        wanted
            .filter_map(|which| which.changes(comparison))
            .filter(|changes| !changes.rows.is_empty())
            .collect()
    }

    fn text(&self, comparison: &Comparison) -> String {
        let most = self.most_rows();
        let grid = |changes: Changes| {
            Grid::of(views::compare::changes(changes.subject, changes.rows), most).to_string()
        };
        let tables: Vec<String> = self.changes(comparison).into_iter().map(grid).collect();
        let scaling = self
            .wants(Which::Scaling)
            .then(|| Grid::of(views::compare::scaling(comparison), most).to_string());
        let basis = (!tables.is_empty()).then(|| format!("  {}\n", views::compare::basis(comparison)));
        Some(itertools::join(scaling.into_iter().chain(basis).chain(tables), "\n"))
            .filter(|text| !text.is_empty())
            .unwrap_or(format!("{}\n", views::compare::NO_DATA))
    }
}
