"""Finds, installs, compiles for and configures the MPIs that Plait races."""

import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

SOURCE_ROOT = Path(__file__).resolve().parents[2]
CONDA_PACKAGES = ("openmpi", "mpich", "impi_rt")

Variables = dict[str, str]

# Keeps UCX and libfabric off the network's interfaces.
ONE_HOST = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
# Open MPI allocates scratch memory in each call, and would otherwise fault it in each time.
KEEP_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


class RaceError(Exception):
    """A failure whose message is all that the user needs."""


class Family(Enum):
    OPEN_MPI = "Open MPI"
    MPICH = "MPICH"
    INTEL = "Intel MPI"


@dataclass(frozen=True)
class Mpi:
    family: Family
    launcher: Path

    @property
    def prefix(self) -> Path:
        return self.launcher.parent.parent

    def compiler_flags(self, *kinds: str) -> list[str]:
        """The flags of these kinds that its compiler wrapper adds, if it has one."""
        suffix = self.launcher.suffix  # Debian has mpicc.mpich beside mpiexec.mpich.
        wrapper = self.launcher.with_name(f"mpicc{suffix}")
        if not wrapper.exists():
            return []
        words = shlex.split(output_of([str(wrapper), "-show"]))
        return [word for word in words if word.startswith(kinds)]


@dataclass(frozen=True)
class Setup:
    """How to start a job: the words before the program, and variables to add."""

    launch: list[str]
    variables: Variables


def output_of(command: Sequence[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RaceError(f"{shlex.join(command)} failed:\n{done.stderr.strip()}")
    return done.stdout


def install_from_conda_forge(package: str, prefix: Path) -> None:
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        raise RaceError(
            f"installing {package} needs micromamba in PATH (https://mamba.readthedocs.io); "
            f"or install it yourself in {prefix}"
        )
    channel = ["--override-channels", "--channel", "conda-forge"]
    output_of([micromamba, "create", "--yes", "--prefix", str(prefix), *channel, package])


def install(directory: Path) -> None:
    """Gives each package a prefix of its own, since their files have the same names."""
    for package in CONDA_PACKAGES:
        if not (directory / package / "bin/mpiexec").exists():
            install_from_conda_forge(package, directory / package)


def family_of(launcher: Path) -> Family | None:
    try:
        version = output_of([str(launcher), "--version"])
    except (RaceError, OSError):
        return None
    if "Intel(R) MPI" in version:
        return Family.INTEL
    if "HYDRA" in version:
        return Family.MPICH
    return Family.OPEN_MPI if "open-mpi.org" in version else None


def mpis_in(directory: Path) -> list[Mpi]:
    launchers = (directory / name for name in ("mpiexec.openmpi", "mpiexec.mpich", "mpiexec"))
    return [Mpi(family, path) for path in launchers if (family := family_of(path))]


def find(named: Sequence[Path], installed: Path) -> list[Mpi]:
    """The first MPI of each family in the named prefixes, then in `installed`, then in PATH."""
    found: list[Mpi] = []
    for prefix in named:
        here = mpis_in(prefix.resolve() / "bin")
        if not here:
            raise RaceError(f"{prefix} has no bin/mpiexec of Open MPI, MPICH or Intel MPI")
        found += here
    for directory in [*sorted(installed.glob("*/bin")), *map(Path, os.get_exec_path())]:
        found += mpis_in(directory.resolve())
    if not found:
        raise RaceError("found no MPI; pass --install-mpis or --mpi PREFIX")
    first = {mpi.family: mpi for mpi in reversed(found)}
    return [first[family] for family in Family if family in first]


def compile_contestant(mpi: Mpi, others: Sequence[Mpi], build: Path) -> Path:
    """The contestant for this MPI, compiled anew when its sources or flags have changed."""
    headers = mpi.compiler_flags("-I")
    libraries = mpi.compiler_flags("-L", "-l")
    if not headers and mpi.family is Family.INTEL:
        # Intel's runtime package has no header, but it has MPICH's binary interface.
        headers = [f for m in others if m.family is Family.MPICH for f in m.compiler_flags("-I")]
        libraries = [f"-L{mpi.prefix / 'lib'}", "-lmpi"]
    if not libraries or (not headers and mpi.family is Family.INTEL):
        wanted = "MPICH" if mpi.family is Family.INTEL else "its development files"
        raise RaceError(f"{mpi.family.value} in {mpi.prefix} has no mpicc; install {wanted}")
    libraries += [f"-Wl,-rpath,{flag[2:]}" for flag in libraries if flag.startswith("-L")]

    here = SOURCE_ROOT / "apps/benchmarks"
    files = [*sorted((SOURCE_ROOT / "apps/cli/measure").iterdir()), here / "mpi_contestant.cpp"]
    command = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++20", "-O3", f"-I{SOURCE_ROOT}", f"-I{SOURCE_ROOT / 'interfaces'}", *headers),
        *(str(file) for file in files if file.suffix == ".cpp"),
        *(*libraries, "-Wl,--allow-shlib-undefined"),
    ]
    digest = hashlib.sha256(shlex.join(command).encode())
    own_headers = [*here.glob("*.hpp"), *SOURCE_ROOT.glob("interfaces/plait/*.hpp")]
    for file in [
        *files,
        *sorted(own_headers),
        SOURCE_ROOT / "interfaces/collective/vocabulary.hpp",
    ]:
        digest.update(file.read_bytes())
    program = build / "race" / f"{mpi.family.name.lower()}-{digest.hexdigest()[:12]}"
    if not program.exists():
        program.parent.mkdir(exist_ok=True)
        # A later race would take a half-written program for a finished one.
        unfinished = program.with_suffix(".unfinished")
        output_of([*command, "-o", str(unfinished)])
        unfinished.replace(program)
    return program


def open_mpi_variants(mpi: Mpi, tcp: bool, crowded: bool) -> list[Variables]:
    base = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_mpi_yield_when_idle": str(int(crowded))}
    if tcp:
        return [base | {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}]
    # "vader" is the name for shared memory that both version 4 and version 5 know.
    base["OMPI_MCA_btl"] = "self,vader"
    two_copies = {"OMPI_MCA_smsc": "^cma", "OMPI_MCA_btl_vader_single_copy_mechanism": "none"}
    if crowded:  # The variants below spin where they should yield.
        return [base, base | two_copies]
    variants = [base, base | two_copies | {"OMPI_MCA_coll_sm_priority": "100"}]
    if "pml: ucx" in output_of([str(mpi.launcher.with_name("ompi_info"))]):
        anywhere = {"OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"}
        variants.append(base | anywhere | {"OMPI_MCA_pml": "ucx"})
    return variants


def mpich_variants(mpi: Mpi, tcp: bool, crowded: bool) -> list[Variables]:
    base = {}
    if crowded:  # MPICH never yields, but from version 5 it can nap when it finds nothing to do.
        throttle = "MPIR_CVAR_CH4_PROGRESS_THROTTLE"
        base = {throttle: "1", f"{throttle}_NO_PROGRESS_COUNT": "16"}
    if not tcp:
        return [base | {"MPIR_CVAR_CH4_CMA_ENABLE": single_copy} for single_copy in ("1", "0")]
    base |= {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo"}
    if "ch4:ucx ofi" in output_of([str(mpi.launcher.with_name("mpichversion"))]):
        return [base | {"MPIR_CVAR_CH4_NETMOD": module} for module in ("ucx", "ofi")]
    return [base]


def intel_variants(mpi: Mpi, tcp: bool, crowded: bool) -> list[Variables]:
    base = {"I_MPI_ROOT": str(mpi.prefix), "I_MPI_FABRICS": "ofi" if tcp else "shm"}
    if crowded:
        base |= {"I_MPI_SPIN_COUNT": "1", "I_MPI_THREAD_YIELD": "2"}
    if tcp:
        base["FI_PROVIDER_PATH"] = os.environ.get("FI_PROVIDER_PATH", str(mpi.prefix / "lib"))
        # Its collectives would go on using shared memory, whatever the fabric.
        base["I_MPI_COLL_INTRANODE"] = "pt2pt"
    return [base]


def setups(mpi: Mpi, ranks: int, tcp: bool, crowded: bool) -> list[Setup]:
    """The configurations worth racing. `crowded` says that ranks outnumber cores.

    No one configuration of an MPI is its best at every size and on every machine.
    """
    hydra = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    flags, variants = {
        Family.OPEN_MPI: (
            ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
            open_mpi_variants,
        ),
        Family.MPICH: (hydra, mpich_variants),
        Family.INTEL: (hydra, intel_variants),
    }[mpi.family]
    launch = [str(mpi.launcher), "-n", str(ranks), *flags]
    return [
        Setup(launch, ONE_HOST | KEEP_HEAP | variant) for variant in variants(mpi, tcp, crowded)
    ]
