//! A process's place in its job, read from what the launcher left around it.

use std::env;

use crate::machine::{self, Stat};

/// The variable that holds a rank, and the one for the job's size, the innermost launcher's first.
const RANK_VARIABLES: [(&str, Option<&str>); 4] = [
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("PALS_RANKID", None),
    ("PMIX_RANK", Some("SLURM_STEP_NUM_TASKS")),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub rank: u32,
    pub size: Option<u32>,
}

/// `None` unless a launcher started this process.
pub fn seat() -> Option<Seat> {
    if is_under_terminal_shell() {
        return None;
    }
    let number = |name: &str| env::var(name).ok()?.parse().ok();
    // A batch script has SLURM_PROCID too, but is no step.
    let slurm = env::var_os("SLURM_STEP_ID").map(|_| ("SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")));
    let mut variables = RANK_VARIABLES.into_iter().chain(slurm);
    variables.find_map(|(rank, size)| Some(Seat { rank: number(rank)?, size: size.and_then(number) }))
}

/// Its number among the job's ranks on its host.
pub fn rank_on_host() -> Option<u32> {
    const VARIABLES: [&str; 4] =
        ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"];
    VARIABLES.into_iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

/// The shell of `srun --pty` is task 0 of a step, and what is typed there inherits its variables. So do the tasks of
/// a later `srun`, but they have no terminal.
fn is_under_terminal_shell() -> bool {
    let is_set = |name| env::var_os(name).is_some();
    if !is_set("SLURM_PTY_PORT") || is_set("OMPI_COMM_WORLD_RANK") || is_set("MPI_LOCALRANKID") {
        return false;
    }
    let has_terminal =
        machine::stat_field(machine::read, "self", Stat::Terminal).is_some_and(|device| device != 0);
    let parent = machine::read(&format!("/proc/{}/comm", std::os::unix::process::parent_id()));
    has_terminal && !parent.is_some_and(|name| name.starts_with(b"slurmstepd"))
}

/// A key that all ranks of this launch share, on every host, and other launches do not.
pub fn job_key() -> Option<String> {
    intel_key().or_else(hydra_key).or_else(pals_key).or_else(pmix_key).or_else(slurm_key)
}

fn intel_key() -> Option<String> {
    let launch = env::var("I_MPI_HYDRA_UUID").ok()?;
    Some(format!("intel {launch} {}", env::var("HYDRA_BSTRAP_PGID").unwrap_or_default()))
}

fn pals_key() -> Option<String> {
    Some(format!("pals {}", env::var("PALS_APID").ok()?))
}

fn pmix_key() -> Option<String> {
    let namespace = env::var("PMIX_NAMESPACE").ok()?;
    // Open MPI 4's namespace has only 16 bits that vary. Its transport key is random, but is a
    // credential, so only a checksum of it is kept.
    let salt = env::var("OMPI_MCA_orte_precondition_transports").unwrap_or_default();
    Some(format!("pmix {namespace} {:x}", crate::checksum(salt.as_bytes())))
}

fn slurm_key() -> Option<String> {
    Some(format!("slurm {}.{}", env::var("SLURM_JOB_ID").ok()?, env::var("SLURM_STEP_ID").ok()?))
}

/// MPICH's ranks have the same environment in every launch. What differs is the port on which
/// their proxy, an ancestor, reaches `mpiexec`.
fn hydra_key() -> Option<String> {
    env::var_os("MPI_LOCALRANKID")?;
    let first = std::os::unix::process::parent_id();
    std::iter::successors(Some(first), |&pid| parent_of(pid)).find_map(|pid| {
        let command = machine::read(&format!("/proc/{pid}/cmdline"))?;
        proxy_key(&String::from_utf8_lossy(&command))
    })
}

fn proxy_key(command: &str) -> Option<String> {
    let words = || command.split('\0');
    let after = |option: &str| words().skip_while(|word| *word != option).nth(1);
    words().next().filter(|program| program.contains("pmi_proxy"))?;
    let port = after("--control-port")
        .map(str::to_owned)
        .or_else(|| Some(format!("{}:{}", after("--upstream-host")?, after("--upstream-port")?)))?;
    Some(format!("hydra {port} {}", after("--pgid").unwrap_or("0")))
}

fn parent_of(pid: u32) -> Option<u32> {
    machine::stat_field(machine::read, pid, Stat::Parent)
        .map(|parent| parent as u32)
        .filter(|&parent| parent > 0)
}

/// The only environment that a profile holds, since profiles get sent to other people.
pub fn kept_environment() -> Vec<(String, String)> {
    const KEPT: [&str; 10] = [
        "OMP_NUM_THREADS",
        "OMP_PLACES",
        "OMP_PROC_BIND",
        "OMP_WAIT_POLICY",
        "MKL_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "SLURM_JOB_ID",
        "SLURM_STEP_ID",
        "SLURM_JOB_NUM_NODES",
        "SLURM_CPUS_PER_TASK",
    ];
    KEPT.into_iter().filter_map(|name| Some((name.to_owned(), env::var(name).ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hydra_proxy_gives_its_port_and_process_group() {
        let proxy = ["/usr/bin/hydra_pmi_proxy", "--control-port", "n1:43393", "--pgid", "2"].join("\0");
        assert_eq!(proxy_key(&proxy).as_deref(), Some("hydra n1:43393 2"));
        assert_eq!(proxy_key(&["solver", "--control-port", "80"].join("\0")), None);
    }

    #[test]
    fn the_fourth_field_of_stat_is_the_parent() {
        assert_eq!(parent_of(std::process::id()), Some(std::os::unix::process::parent_id()));
    }
}
