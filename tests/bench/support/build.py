"""Installs the peers, builds the drivers and says which of them exist."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
CONDA_PEERS = ("taskflow=4", "tbb-devel=2023")


@dataclass(frozen=True)
class Driver:
    """One runtime's program in one suite."""

    runtime: str
    program: Path | None  # None if the runtime is absent
    about: str  # its version, or why it is absent


def _call(*command: str | Path) -> None:
    subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def _install_peers(folder: Path) -> str:
    """Returns why the peers are not in `folder`, or nothing if they are."""
    stamp = folder / "installed.txt"
    wanted = " ".join(CONDA_PEERS)
    if stamp.exists() and stamp.read_text() == wanted:
        return ""
    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if tool is None:
        return "no micromamba, mamba or conda is on PATH to install it"
    print(f"Installing {wanted} with {tool}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    channel = ("--override-channels", "--channel", "conda-forge")
    try:
        _call(tool, "create", "--yes", "--quiet", "--prefix", folder, *channel, *CONDA_PEERS)
    except subprocess.CalledProcessError as error:
        print(error.output, file=sys.stderr)
        return f"{tool} could not install it"
    stamp.write_text(wanted)
    return ""


def configure(build_dir: Path, prefix: Path) -> None:
    peers = build_dir / "peers"
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_PREFIX_PATH": prefix,
        "BENCH_PEERS": peers,
        "BENCH_PEERS_PROBLEM": _install_peers(peers),
    }
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    # A cached location would keep an earlier prefix, or a peer from elsewhere, in use.
    forget = ("-UTutti_DIR", "-UTaskflow_DIR", "-UTBB_DIR")
    _call("cmake", "-S", SOURCE, "-B", build_dir, *forget, *definitions)


def drivers(build_dir: Path, suite: str) -> list[Driver]:
    """Reads the list that `bench_driver` in drivers.cmake writes."""
    found = []
    for line in (build_dir / "drivers.tsv").read_text().splitlines():
        owner, runtime, program, about = line.split("\t")
        if owner == suite:
            found.append(Driver(runtime, Path(program) if program else None, about))
    return found


def compile_drivers(build_dir: Path, chosen: list[Driver]) -> None:
    targets = [driver.program.name for driver in chosen if driver.program]
    if targets:
        _call("cmake", "--build", build_dir, "--config", "Release", "-j2", "--target", *targets)
