//! Each rank in a container with its own root, mounts and pids.

use crate::harness::{RANKSCOPE, Scratch, is_root};
use crate::mpis::OPEN_MPI;

/// The program is at a path that only the container has. Open MPI's shared memory needs the ranks' pids to differ.
const CONTAINER: &str = "OMPI_MCA_btl=self,tcp exec bwrap --unshare-pid --ro-bind /usr /usr --ro-bind /etc /etc \
    --symlink usr/lib /lib --symlink usr/lib64 /lib64 --symlink usr/bin /bin --proc /proc --dev-bind /dev /dev \
    --ro-bind /sys /sys --bind /tmp /tmp --bind $PWD $PWD --ro-bind $PWD/image /opt/image \"$@\"";

#[test]
fn ranks_in_containers_are_counted_and_named_with_rankscope_inside_or_outside() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("contain", CONTAINER);
    scratch.run(&format!(
        "mkdir image && mpicc.openmpi -O2 -g -o image/app $P/mpi/uneven.c && cp {RANKSCOPE} image"
    ));
    let launcher = OPEN_MPI.launcher(2);
    for line in [
        format!("{launcher} sh contain /opt/image/rankscope run -o p -- /opt/image/app"),
        format!("{launcher} rankscope run -o p -- sh contain /opt/image/app"),
        format!("rankscope run -o p -- {launcher} sh contain /opt/image/app"),
    ] {
        let summary = scratch.run(&format!("rm -rf p; XDG_CACHE_HOME=$PWD/cache {line}")).err;
        assert!(summary.contains("culprit") && !summary.contains("as offsets"), "{line}\n{summary}");
        assert_eq!(scratch.table("p ranks").lines("rank state"), ["0 finished", "1 finished"], "{line}");
        assert_eq!(scratch.table("p mpi").with("routine", "MPI_Bcast").lines("calls"), ["1000"; 2]);
        let hottest = scratch.table("p functions --ranks 1").0.remove(0);
        assert_eq!(hottest.cells("function module"), "culprit app", "{line}");
        assert_eq!(scratch.run("ls p | grep -c binary || :").out, "0\n", "{line}");
    }
}
