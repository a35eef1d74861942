use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use clap_mangen::Man;

use super::output::{Existing, FileSet, Target, make_directory};

const MAN_PAGES: &str = "man/man1";
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/site-functions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

/// Write the man pages and shell completions below a directory, such as ~/.local/share
#[derive(clap::Args)]
pub struct Manuals {
    directory: PathBuf,
    /// Replace those that are there, as after an upgrade
    #[arg(long)]
    force: bool,
}

struct Manual {
    below: &'static str,
    name: String,
    text: Vec<u8>,
}

impl Manuals {
    pub fn execute(self) -> Result<()> {
        let mut manuals = man_pages().context("cannot make the man pages")?;
        manuals.extend(completions());
        for manual in &manuals {
            self.target(manual).check_name()?;
        }
        let mut files = FileSet::default();
        for manual in &manuals {
            make_directory(&self.directory.join(manual.below))?;
            files.write(&self.target(manual), |out| out.write_all(&manual.text))?;
        }
        files.put_in_place()
    }

    fn target(&self, manual: &Manual) -> Target {
        let path = self.directory.join(manual.below).join(&manual.name);
        Target { path, existing: Existing::unless_forced(self.force) }
    }
}

fn man_pages() -> io::Result<Vec<Manual>> {
    let mut rankscope = crate::Arguments::command().disable_help_subcommand(true);
    rankscope.build();
    let mut pages = Vec::new();
    for command in rankscope.get_subcommands().chain([&rankscope]) {
        let page = Man::new(command.clone());
        let mut text = Vec::new();
        page.render(&mut text)?;
        pages.push(Manual { below: MAN_PAGES, name: page.get_filename(), text });
    }
    Ok(pages)
}

fn completions() -> [Manual; 3] {
    COMPLETIONS.map(|(shell, below)| {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut crate::Arguments::command(), "rankscope", &mut text);
        Manual { below, name: shell.file_name("rankscope"), text }
    })
}
