use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::output::make_directory;

/// Write the man pages and shell completions below a directory, such as ~/.local/share
#[derive(clap::Args)]
pub struct Manuals {
    directory: PathBuf,
}

impl Manuals {
    pub fn execute(self) -> Result<()> {
        let place =
            |below: &str| make_directory(&self.directory.join(below)).map(|()| self.directory.join(below));
        clap_mangen::generate_to(crate::Arguments::command(), place("man/man1")?)
            .context("cannot write the man pages")?;
        for (shell, below) in [
            (Shell::Bash, "bash-completion/completions"),
            (Shell::Zsh, "zsh/site-functions"),
            (Shell::Fish, "fish/vendor_completions.d"),
        ] {
            clap_complete::generate_to(shell, &mut crate::Arguments::command(), "rankscope", place(below)?)
                .context("cannot write the completions")?;
        }
        Ok(())
    }
}
