from pathlib import Path

from spack.package import Executable, Package, Prefix, Spec, depends_on, license, requires, version, which


class Rankscope(Package):
    """A profiler and tracer for parallel programs. One build serves every MPI."""

    # The repository that this file is in.
    git = Path(__file__).resolve().parents[4].as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("rust@1.94:", type="build")
    requires("platform=linux")

    def install(self, spec: Spec, prefix: Prefix) -> None:
        cargo = which("cargo", required=True)
        cargo("install", "--locked", "--no-track", "--path", ".", "--root", prefix)
        Executable(prefix.bin.rankscope)("manuals", prefix.share)
