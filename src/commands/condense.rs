use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rankscope_analyzer::base::text;
use rankscope_analyzer::load::{self, condense};
use rankscope_format::{directory, launcher, machine};

/// Make a finished profile smaller and quicker to read
///
/// It folds each process's checkpoints into totals and a short series. No total changes, but --from and --to no longer
/// apply. Under srun or mpirun, the tasks share out the hosts' files.
#[derive(clap::Args)]
pub struct Condense {
    profile: PathBuf,
}

/// The files that fall to this task.
fn share(files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let Some(seat) = launcher::seat() else { return Ok(files) };
    let Some(size) = seat.size.filter(|&size| size > 0) else {
        bail!(
            "this launcher does not tell its tasks how many they are; run \"rankscope condense\" without it"
        );
    };
    // On a disk of its own, a host sees only its own file.
    let own = directory::host_file(Path::new(""), &machine::host_name());
    if files.len() == 1 && files[0].ends_with(own) && launcher::rank_on_host() == Some(0) {
        return Ok(files);
    }
    Ok(files.into_iter().skip(seat.rank as usize).step_by(size as usize).collect())
}

impl Condense {
    pub fn execute(self) -> Result<()> {
        let all = load::host_files(&self.profile)?;
        // The only file of a profile can fall to two tasks, which then take turns.
        let turn = File::open(&self.profile).ok().filter(|_| all.len() == 1 && self.profile.is_dir());
        let _ = turn.as_ref().map(File::lock);
        let files = share(all.clone())?;
        let results = super::output::with_progress("condensing", || condense::condense_all(&files, &all));
        let (mut done, mut before, mut after) = (0, 0, 0);
        let mut refusals = Vec::new();
        for result in results {
            match result {
                Ok(shrinkage) => {
                    (done, before, after) = (done + 1, before + shrinkage.before, after + shrinkage.after)
                }
                Err(refusal) => refusals.push(refusal),
            }
        }
        if done > 0 {
            let [before, after] = [before, after].map(text::bytes);
            crate::say(format_args!("condensed {} from {before} to {after}", text::count(done, "file")));
        }
        let last = refusals.pop();
        refusals.into_iter().for_each(crate::say);
        last.map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}
