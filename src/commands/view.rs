use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::analysis::Analysis;

/// Browse a profile in the terminal
#[derive(clap::Args)]
pub struct View {
    /// [default: the newest profile here]
    profile: Vec<PathBuf>,
    #[command(flatten)]
    analysis: Analysis,
}

impl View {
    pub fn execute(self) -> Result<()> {
        let profile = self.analysis.open(&self.profile)?;
        let scope = self.analysis.scope(&profile)?;
        if !std::io::stdout().is_terminal() {
            bail!("\"view\" needs a terminal; \"rankscope report\" prints the same as text");
        }
        rankscope_tui::browse(&scope).context("cannot use the terminal")
    }
}
