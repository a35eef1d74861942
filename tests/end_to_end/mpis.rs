//! The MPIs to test with: Debian's two, and any others that `RANKSCOPE_TEST_MPIS` lists by prefix.

use std::path::Path;

use crate::harness::{ROOT, Scratch, skip, skip_outside_ci};

#[derive(Debug, Clone)]
pub struct Mpi {
    pub is_open_mpi: bool,
    /// It is MPICH, built for the standard ABI.
    pub standard_abi: bool,
    /// Debian's have a suffix on their commands, and others a directory.
    prefix: Option<String>,
}

pub const OPEN_MPI: Mpi = Mpi { is_open_mpi: true, standard_abi: false, prefix: None };
pub const MPICH: Mpi = Mpi { is_open_mpi: false, standard_abi: false, prefix: None };

pub fn all() -> Vec<Mpi> {
    let mut mpis = vec![OPEN_MPI, MPICH];
    for prefix in std::env::var("RANKSCOPE_TEST_MPIS").unwrap_or_default().split_terminator(':') {
        let has = |command: &str| Path::new(prefix).join("bin").join(command).exists();
        let mpi = Mpi { is_open_mpi: has("ompi_info"), standard_abi: false, prefix: Some(prefix.into()) };
        mpis.extend(has("mpicc_abi").then(|| Mpi { standard_abi: true, ..mpi.clone() }));
        mpis.push(mpi);
    }
    mpis
}

/// Where `make test` has installed Intel's MPI and MKL.
pub fn intel_prefix() -> Option<String> {
    let prefix = format!("{ROOT}/target/intel");
    if !cfg!(target_arch = "x86_64") {
        skip("Intel's libraries are for x86-64");
        return None;
    }
    if !Path::new(&prefix).join("bin/mpiexec").exists() {
        skip_outside_ci("Intel's MPI and MKL are not in target/intel");
        return None;
    }
    Some(prefix)
}

impl Mpi {
    pub fn is_debians(&self) -> bool {
        self.prefix.is_none()
    }

    /// Open MPI 4 has only MPI 3.1.
    pub fn has_version_4(&self) -> bool {
        !(self.is_open_mpi && self.is_debians())
    }

    fn command(&self, name: &str) -> String {
        match &self.prefix {
            None => format!("{name}.{}", if self.is_open_mpi { "openmpi" } else { "mpich" }),
            Some(prefix) => format!("{prefix}/bin/{name}"),
        }
    }

    /// `wrapper` is `mpicc`, `mpicxx` or `mpif90`.
    pub fn compiler(&self, wrapper: &str) -> String {
        let compilers =
            "env OMPI_CC=gcc OMPI_CXX=g++ OMPI_FC=gfortran MPICH_CC=gcc MPICH_CXX=g++ MPICH_FC=gfortran";
        format!("{compilers} {}{} -g", self.command(wrapper), if self.standard_abi { "_abi" } else { "" })
    }

    pub fn launcher(&self, ranks: usize) -> String {
        format!(
            "{} {}-np {ranks}",
            self.command("mpirun"),
            if self.is_open_mpi { "--oversubscribe " } else { "" }
        )
    }

    /// Builds `./program`.
    #[track_caller]
    pub fn build(&self, scratch: &Scratch, source: &str, flags: &str) {
        let wrapper = match source.rsplit('.').next() {
            Some("cpp") => "mpicxx -DOMPI_SKIP_MPICXX",
            Some("F90") => "mpif90 -ffree-line-length-none -fallow-argument-mismatch -w",
            _ => "mpicc",
        };
        let (wrapper, own) = wrapper.split_once(' ').unwrap_or((wrapper, ""));
        let path = self.prefix.as_ref().map(|prefix| format!("-Wl,-rpath,{prefix}/lib")).unwrap_or_default();
        scratch.run(&format!(
            "{} {own} -O2 -pthread -o program {source} {flags} {path}",
            self.compiler(wrapper)
        ));
    }
}
