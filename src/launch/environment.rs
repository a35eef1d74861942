//! The variables that load the collector, and those that make launchers take them to other hosts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use itertools::Itertools;
use rankscope_format::loading;
use rankscope_format::settings::{FORWARDED, Settings};

pub fn variables(library: &Path, settings: &Settings) -> Vec<(&'static str, OsString)> {
    // Ours goes first, so that it sees the program's calls and not another tool's.
    let mut preload = library.as_os_str().to_owned();
    let theirs = env::var_os("LD_PRELOAD").unwrap_or_default();
    let is_outer_run = |entry: &[u8]| {
        entry.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"librankscope-"))
    };
    for entry in loading::preloads(theirs.as_bytes()).filter(|entry| !is_outer_run(entry)) {
        preload.extend([OsStr::new(":"), OsStr::from_bytes(entry)]);
    }
    // AddressSanitizer otherwise refuses to start behind a preloaded library.
    let mut sanitizer = OsString::from("verify_asan_link_order=0");
    sanitizer.extend(env::var_os("ASAN_OPTIONS").into_iter().flat_map(|theirs| [":".into(), theirs]));
    FORWARDED
        .into_iter()
        .zip([preload, settings.to_variable().into(), sanitizer])
        .chain(forwarding())
        .collect()
}

/// MPICH's launcher forwards everything, as `srun` does unless it is told otherwise. The
/// library itself sees to Open MPI 4.
fn forwarding() -> impl Iterator<Item = (&'static str, OsString)> {
    const OPEN_MPI_5: &str = "PMIX_MCA_pmdl_ompi_include_envars";
    // The first overrides the second.
    const SLURM: [&str; 2] = ["SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV"];
    let slurm = SLURM.into_iter().filter_map(|variable| {
        let list = env::var(variable).ok().filter(|list| !list.to_uppercase().starts_with("ALL"))?;
        let theirs = list.split(',').filter(|name| !name.eq_ignore_ascii_case("NONE"));
        Some((variable, theirs.chain(FORWARDED).join(",").into()))
    });
    let open_mpi_5 = env::var(OPEN_MPI_5).unwrap_or("OMPI_*,OPAL_*".into()) + "," + &FORWARDED.join(",");
    std::iter::once((OPEN_MPI_5, open_mpi_5.into())).chain(slurm)
}
