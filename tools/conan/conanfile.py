"""A Conan 2 recipe: `conan create tools/conan`. Cargo must be on PATH when the package is built."""
# mypy: disable-error-code="import-not-found, import-untyped, misc, attr-defined"

import re
from pathlib import Path

from conan import ConanFile
from conan.errors import ConanInvalidConfiguration
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy

ROOT = Path(__file__).resolve().parent.parent.parent
SOURCES = (
    "CMakeLists.txt",
    "Cargo.toml",
    "Cargo.lock",
    "build.rs",
    "cmake/*",
    "include/*",
    "src/*",
)


class Tutti(ConanFile):
    name = "tutti"
    description = "A task runtime for CPUs and GPUs"
    # It has the static library too. CMake's targets choose between them.
    package_type = "shared-library"
    settings = ("os", "arch", "compiler", "build_type")

    def set_version(self) -> None:
        manifest = (ROOT / "Cargo.toml").read_text()
        self.version = re.findall(r'^version = "(.+)"', manifest, re.MULTILINE)[0]

    def export_sources(self) -> None:
        for pattern in SOURCES:
            copy(
                self,
                pattern,
                str(ROOT),
                self.export_sources_folder,
                excludes=("build/*", "target/*"),
            )

    def validate(self) -> None:
        if self.settings.os != "Linux":
            raise ConanInvalidConfiguration("Tutti is for Linux only")

    def package_id(self) -> None:
        # The library is Rust, and is optimised for every configuration. The C++ is all in headers.
        del self.info.settings.compiler
        del self.info.settings.build_type

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables.update(
            BUILD_TESTING=False, TUTTI_BUILD_SAMPLES=False, TUTTI_MPI=False
        )
        toolchain.generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()

    def package_info(self) -> None:
        self.cpp_info.libs = ["tutti"]
        # CMake gets Tutti's own package, with all its targets and the MPI component.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["lib/cmake/Tutti"]
