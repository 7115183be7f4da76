"""Builds the manual's code blocks against an installed Tutti, and runs its programs.

docs/testing.md has the rules that a block follows.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from pages import ROOT, Block, blocks, pages

# The end of `main`, with its last statement if that is a return.
END_OF_MAIN = re.compile(r"(^    return [^\n]*\n)?^}\n\Z", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """A block that is a whole file, and the later blocks that belong to it."""

    block: Block
    statements: list[Block] = field(default_factory=list)
    outputs: list[Block] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.block.page.stem}_{self.block.line}"

    @property
    def is_program(self) -> bool:
        return "int main(" in self.block.text

    @property
    def needs_mpi(self) -> bool:
        return re.search("Tutti::mpi|<tutti/mpi", self.block.text) is not None

    def source(self) -> str:
        def located(block: Block) -> str:
            return f'#line {block.line} "{block.page}"\n{block.text}'

        added = "".join(map(located, self.statements))
        source, found = END_OF_MAIN.subn(lambda end: added + end[0], located(self.block), count=1)
        if added and not found:
            sys.exit(f"{self.block}: main must come last, as other blocks continue it")
        return source


def units_of(page: Path) -> list[Unit]:
    units: list[Unit] = []

    def last_program(block: Block, *languages: str) -> Unit:
        for unit in reversed(units):
            if unit.is_program and unit.block.language in languages:
                return unit
        sys.exit(f"{block}: no program on the page comes before this block")

    for block in blocks(page):
        if block.origin == "output":
            last_program(block, "c", "cpp").outputs.append(block)
        elif block.language in ("c", "cpp", "cmake") and not block.origin:
            if block.language == "cmake" or block.text.startswith("#include"):
                units.append(Unit(block))
            else:
                last_program(block, block.language).statements.append(block)
    return units


def write_project(folder: Path, units: list[Unit]) -> None:
    """One CMake project, with a folder for each unit."""
    for unit in units:
        own = folder / unit.name
        own.mkdir(parents=True)
        if unit.block.language == "cmake":
            (own / "app.c").write_text(
                "#include <tutti/tutti.h>\nint main(void) { return !tutti_version(); }\n"
            )
            # Targets are global, so each block's `app` gets a name of its own.
            text = re.sub(r"\(app ", f"({unit.name} ", unit.block.text)
            lists = f"add_executable({unit.name} app.c)\n{text}"
            for library in re.findall(r"add_library\((\w+)", text):
                lists += f"target_link_libraries({unit.name} PRIVATE {library})\n"
        else:
            source = f"{unit.name}.{unit.block.language}"
            (own / source).write_text(unit.source(), encoding="utf-8")
            flags = " PROGRAM" * unit.is_program + " MPI" * unit.needs_mpi
            lists = f"add_block({source}{flags})\n"
        (own / "CMakeLists.txt").write_text(lists, encoding="utf-8")
    shutil.copy(Path(__file__).with_name("project.cmake"), folder / "CMakeLists.txt")


def run(unit: Unit, command: list[str], folder: Path) -> None:
    environment = {**os.environ, "TUTTI_CACHE_DIR": str(folder / "kernels")}
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    printed = result.stdout + result.stderr
    if result.returncode != 0:
        sys.exit(f"{unit.block}: the program ended with {result.returncode}:\n{printed}")
    for block in unit.outputs:
        if " ".join(block.text.split()) not in " ".join(printed.split()):
            sys.exit(f"{block}: the program did not print this, but:\n{printed}")
    print(f"{unit.block}: ran, with {len(unit.statements)} more blocks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpiexec", help="take the blocks that need MPI, in place of the others")
    parser.add_argument("folder", type=Path, help="where to build; it is emptied first")
    parser.add_argument("configure", nargs=argparse.REMAINDER, help="cmake and its options")
    arguments = parser.parse_args()
    folder, is_mpi = arguments.folder.resolve(), arguments.mpiexec is not None

    units = [unit for page in pages() for unit in units_of(page) if unit.needs_mpi == is_mpi]
    programs = [unit for unit in units if unit.is_program]
    assert programs
    shutil.rmtree(folder, ignore_errors=True)
    write_project(folder, units)
    build = folder / "build"
    names = ";".join(unit.name for unit in units)
    options = [f"-DBLOCKS={names}", f"-DFETCHCONTENT_SOURCE_DIR_TUTTI={ROOT}"]
    subprocess.run([*arguments.configure, "-S", folder, "-B", build, *options], check=True)
    subprocess.run([arguments.configure[0], "--build", build, "--parallel", "2"], check=True)
    launcher = [str(ROOT / "tests/mpi/launch.sh"), arguments.mpiexec, "2"] if is_mpi else []
    for unit in programs:
        run(unit, [*launcher, str(build / unit.name / unit.name)], folder)


if __name__ == "__main__":
    main()
