"""Usage: promises.py CASE PROGRAM, where PROGRAM is 0.1's parallel_compile with 0.1's headers."""

import os
import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "tests/compat/0.1"
RELEASE_DIGEST = "dd656f37d3ae45e9c9fcd29ed104582e0916f7ad4feb2b9622e46bd384d1cb00"
CACHE_HEADER_OF_RELEASE = b"tutti kernel 1\n"


def output(*command: str | Path, **variables: str) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | variables)


def the_release_is_unchanged(_: Path) -> None:
    files = sorted(str(file.relative_to(RELEASE)) for file in RELEASE.rglob("*") if file.is_file())
    listing = (f"{sha256((RELEASE / file).read_bytes()).hexdigest()}  {file}\n" for file in files)
    digest = sha256("".join(listing).encode()).hexdigest()
    assert digest == RELEASE_DIGEST, f"{RELEASE} was edited; restore it"


def the_library_has_the_name_that_old_programs_load(program: Path) -> None:
    assert "[libtutti.so.0]" in output("readelf", "--dynamic", program)


def all_that_the_old_c_headers_declare_is_kept(_: Path) -> None:
    """Unlike frozen.txt, this description cannot have been edited to fit."""
    abi = (sys.executable, "-B", ROOT / "tools/abi/main.py")
    with tempfile.NamedTemporaryFile() as description:
        output(*abi, "update", RELEASE / "include", description.name)
        assert b"tutti_spawn" in description.read()
        output(*abi, "check", ROOT / "include", description.name)


def write_entry(path: Path, header: bytes, fields: bytes) -> None:
    """As 0.1 did: the header, a checksum of the key and the fields, and the fields."""
    path.write_bytes(header + sha256(bytes.fromhex(path.stem) + fields).digest() + fields)


def an_old_kernel_cache_is_rebuilt(program: Path) -> None:
    """0.1 gave its entries other names. Here they even have today's, and other kernels in them."""
    with tempfile.TemporaryDirectory() as cache:

        def hits() -> int:
            printed = output(program, "--cache", TUTTI_CACHE_DIR=cache)
            assert "Success" in printed
            return printed.count("(cached)")

        assert hits() == 0
        paths = list(Path(cache).glob("*.kernel"))
        assert len(paths) >= 3
        header = paths[0].read_bytes().splitlines(keepends=True)[0]
        fields = [path.read_bytes()[len(header) + sha256().digest_size :] for path in paths]

        # Nothing but the header tells the entries that are written here from good ones.
        for path, own in zip(paths, fields, strict=True):
            write_entry(path, header, own)
        assert hits() == 3

        for path, another in zip(paths, fields[1:] + fields[:1], strict=True):
            write_entry(path, CACHE_HEADER_OF_RELEASE, another)
        assert hits() == 0
        assert hits() == 3


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
