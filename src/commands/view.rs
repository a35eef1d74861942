use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rankscope_analyzer::base::pool::{self, Workers};
use rankscope_analyzer::model::series::Stretch;
use rankscope_analyzer::{Profile, Scope, load};

use super::analysis::Analysis;

/// Browse a profile in the terminal, also while its job runs
#[derive(clap::Args)]
pub struct View {
    /// With two, it shows their differences [default: the newest profile here]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    #[command(flatten)]
    analysis: Analysis,
}

impl View {
    pub fn execute(mut self) -> Result<()> {
        let open = |paths| self.analysis.open(paths, load::Events::ForBrowsing);
        let profiles = match self.profiles.len() > 1 && self.analysis.executable.is_none() {
            true => self.profiles.chunks(1).map(open).collect::<Result<_>>()?,
            false => vec![open(&self.profiles)?],
        };
        profiles.iter().try_for_each(|profile| self.analysis.scope(profile).map(drop))?;
        if !io::stdout().is_terminal() {
            bail!("\"view\" needs a terminal; \"rankscope report\" prints the same as text");
        }
        if pool::start() == Workers::CallerAlone {
            bail!("\"view\" cannot start its threads (see \"ulimit -u\"); \"rankscope report\" needs none");
        }
        self.profiles = profiles.iter().map(|profile| profile.path.clone()).collect();
        rankscope_tui::browse(profiles.into_iter().map(std::mem::ManuallyDrop::into_inner).collect(), self)
            .context("cannot go on browsing")
    }
}

impl rankscope_tui::Source for View {
    fn read_again(&self, stretch: Option<Stretch>) -> Option<Vec<Profile>> {
        let request = load::Request { stretch, events: load::Events::ForBrowsing, executable: None };
        self.profiles.chunks(1).map(|path| load::open_any(path, &request).ok()).collect()
    }

    fn scope<'a>(&self, profile: &'a Profile) -> io::Result<Scope<'a>> {
        self.analysis.scope(profile).map_err(io::Error::other)
    }
}
