"""Renews Debian's columns in gpuprobe/fixes/data/system_packages.txt, from its own index.

Run it on Debian, whose apt fetches each release's Contents from the mirror that it is set up with.
To add a library, add a row with "-" in those columns first.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

TABLE = Path(__file__).parents[1] / "gpuprobe/fixes/data/system_packages.txt"
RELEASES = ("bullseye", "bookworm", "trixie")
KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
# The loader's own folders, and those that update-alternatives links into them.
ROW = re.compile(
    rb"(?:usr/)?lib/(?:x86_64-linux-gnu/(?:blas/|lapack/|openblas-pthread/)?)?(lib[^/\s]+)\s+(\S+)"
)
# Where several packages have a library, the reference one. Otherwise the shortest name wins.
PREFERRED = ("libblas3", "liblapack3", "ocl-icd-libopencl1", "libsystemd0")


def index(release: str, name: str) -> bytes | None:
    """A release's Contents or Packages for amd64; None where apt cannot fetch and verify it."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirror = min(subprocess.check_output(query, text=True).split(), key=len)
    target = "Acquire::IndexTargets::deb::Contents"
    with tempfile.TemporaryDirectory() as state:
        Path(state, "lists/partial").mkdir(parents=True)
        source = f"deb [signed-by={KEYS} arch=amd64 target={name}] {mirror} {release} main\n"
        Path(state, "sources.list").write_text(source)
        settings = (
            f"Dir::Etc::SourceList={state}/sources.list",
            "Dir::Etc::SourceParts=-",
            f"Dir::State::Lists={state}/lists",
            "Dir::State::status=/dev/null",
            f"Dir::Cache={state}",
            f"{target}::MetaKey=$(COMPONENT)/Contents-amd64",
            f"{target}::ShortDescription=Contents",
            f"{target}::Description=$(RELEASE) Contents",
        )
        options = [word for each in settings for word in ("-o", each)]
        if subprocess.run(["apt-get", *options, "--error-on=any", "update"]).returncode:
            return None
        (file,) = Path(state).glob(f"lists/*_{name}*")
        return subprocess.check_output(["/usr/lib/apt/apt-helper", "cat-file", file])


def by_contents(contents: bytes, rows: list[list[str]]) -> Iterator[str]:
    found = defaultdict(set)
    for row in filter(None, map(ROW.fullmatch, contents.splitlines())):
        found[row[1].decode()].update(re.findall(r"([^/,]+)(?:,|$)", row[2].decode()))
    for soname, *_ in rows:
        ranked = sorted(found[soname], key=lambda name: (name not in PREFERRED, len(name), name))
        yield next((name for name in ranked if not name.endswith("-dev")), "-")


def by_names(packages: bytes, rows: list[list[str]], column: int) -> Iterator[str]:
    """The name that Debian's policy gives a library's package, or the release before's.

    A package keeps its name only while it keeps its SONAME, but for the move to a 64-bit time_t.
    """
    known = set(re.findall(r"(?m)^Package: (\S+)", packages.decode()))
    for row in rows:
        usual = re.sub(r"(?<=\d)\.so\.", "-", row[0]).replace(".so.", "").replace("_", "-").lower()
        names = (name + end for name in (usual, row[column - 1]) for end in ("t64", ""))
        yield next((name for name in names if name in known), "-")


def main() -> None:
    lines = TABLE.read_text().splitlines()
    head = [line for line in lines if line.startswith("#") and not line.startswith("# Debian 1")]
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    for column, release in enumerate(RELEASES, 1):
        if contents := index(release, "Contents"):
            names, proof = by_contents(contents, rows), "each package has the file, by Contents"
        else:
            packages = index(release, "Packages") or sys.exit(f"no index of {release}")
            names, proof = by_names(packages, rows, column), "only that each package exists"
        for row, name in zip(rows, names, strict=True):
            row[column] = name
        head.append(f"# Debian {10 + column}, verified: {proof}.")
    TABLE.write_text("\n".join([*head, "", *map(" ".join, rows), ""]))


if __name__ == "__main__":
    main()
