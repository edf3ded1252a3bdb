"""lower_versions.py PREFIX lets staged programs run on RHEL 9, whose glibc is 2.34.

Two functions ask for more, only because Debian 12 has a second version of each: hypot without
the SVID error handler, and a condition variable's wait that a thread can be cancelled in. This
binds them to their first versions. Debian's libraries that need it are copied into the prefix.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

FIRST_VERSIONS = {
    "hypot": ("GLIBC_2.35", "GLIBC_2.2.5"),
    "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE": (
        "GLIBCXX_3.4.30",
        "GLIBCXX_3.4.11",
    ),
}


def edits_for(path: Path) -> dict[int, bytes]:
    """By offset. A version stays if any other symbol needs it."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        needs = elf.get_section_by_name(".gnu.version_r")
        if needs is None:
            return {}
        needed, start = {}, needs["sh_offset"]
        for library, versions in needs.iter_versions():
            offset = start + library["vn_aux"]
            for version in versions:
                needed[version.name] = (offset, version)
                offset += version["vna_next"]
            start += library["vn_next"]
        edits = {}
        for symbol, (newer, first) in FIRST_VERSIONS.items():
            if newer in needed and first in needed:
                (offset, version), (_, model) = needed[newer], needed[first]
                symbols = elf.get_section_by_name(".gnu.version").iter_symbols()
                if {s.name for s in symbols if s["ndx"] == version["vna_other"]} == {symbol}:
                    edits[offset] = model["vna_hash"].to_bytes(4, sys.byteorder)
                    edits[offset + 8] = model["vna_name"].to_bytes(4, sys.byteorder)
        return edits


def lower(source: Path, target: Path) -> None:
    if edits := edits_for(source):
        if source != target:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        with target.open("r+b") as file:
            for offset, value in edits.items():
                file.seek(offset)
                file.write(value)


def main(prefix: Path) -> None:
    programs = list((prefix / "bin").iterdir())
    listing = subprocess.check_output(["ldd", *programs], text=True)
    for library in {line.split()[2] for line in listing.splitlines() if " => /" in line}:
        lower(Path(library), prefix / "lib/kjudge" / Path(library).name)
    for own in (*programs, *prefix.glob("lib/kjudge/*kjudge*.so")):
        lower(own, own)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
