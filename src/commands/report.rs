use std::path::PathBuf;

use anyhow::{Result, bail};
use itertools::Itertools;
use rankscope_analyzer::output::brief::brief;
use rankscope_analyzer::output::report::{Style, report};
use rankscope_analyzer::views::{self, VIEWS};

use super::analysis::{self, Analysis};
use super::output;

const USUAL_TOP: usize = 32;

/// Print a profile as text
#[derive(clap::Args)]
#[command(override_usage = "rankscope report [OPTIONS] [PROFILE] [SECTION]...", after_help = format!("Sections: {}", names().format(", ")))]
pub struct Report {
    /// The profile [default: the newest here], then the sections to print [default: a brief report]
    #[arg(value_name = "PROFILE SECTION")]
    words: Vec<PathBuf>,
    /// The most rows in each table, where 0 prints all; with no section, it prints all the main ones [default: 32]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Give tables a row for each rank, where they can have one
    #[arg(long)]
    per_rank: bool,
    #[command(flatten)]
    analysis: Analysis,
}

fn names<'a>() -> impl Iterator<Item = &'a str> {
    VIEWS.iter().map(|view| view.id)
}

impl Report {
    pub fn execute(self) -> Result<()> {
        let (path, sections) = analysis::split_profile(&self.words, |word| names().contains(&word), 0);
        if let Some(unknown) = sections.iter().find(|section| !names().contains(&section.as_str())) {
            bail!(
                "there is no section \"{unknown}\"{}",
                rankscope_analyzer::base::text::suggestion(unknown, names())
            );
        }
        let views = sections.iter().filter_map(|id| views::named(id)).collect_vec();
        let profile = self.analysis.open(path, analysis::events_for(&views))?;
        let scope = self.analysis.scope(&profile)?;
        analysis::warn_of_damage(&scope);
        if sections.is_empty() && self.top.is_none() && !self.per_rank {
            return output::print(&output::with_progress("analysing", || brief(&scope, output::width())));
        }
        let top = self.top.map_or(USUAL_TOP, super::output::most_rows);
        let style = Style { top, per_rank: self.per_rank };
        output::print(&output::with_progress("analysing", || report(&scope, &views, style)))
    }
}
