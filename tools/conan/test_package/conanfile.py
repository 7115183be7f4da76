"""Builds and runs the package tests' outside project against the Conan package, with each library."""
# mypy: disable-error-code="import-not-found, import-untyped, misc"

from pathlib import Path

from conan import ConanFile
from conan.tools.build import can_run
from conan.tools.cmake import CMake, cmake_layout

ROOT = Path(__file__).resolve().parents[3]


class TestTutti(ConanFile):
    settings = ("os", "arch", "compiler", "build_type")
    generators = ("CMakeToolchain", "CMakeDeps")

    def requirements(self) -> None:
        self.requires(self.tested_reference_str)

    def layout(self) -> None:
        cmake_layout(self, build_folder=str(ROOT / "build/conan"))

    def test(self) -> None:
        for library in ("Tutti::tutti", "Tutti::tutti_static"):
            variables = {"PROGRAM": ROOT / "samples/hello_graph.c", "LIBRARY": library}
            cmake = CMake(self)
            cmake.configure(variables, build_script_folder=str(ROOT / "tests/package/consumer"))
            cmake.build()
            if can_run(self):
                self.run("./consumer", env="conanrun")
