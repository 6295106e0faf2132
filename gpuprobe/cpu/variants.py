"""Files that are one library built for several CPUs, of which the package picks one."""

import re
from collections.abc import Iterable

# Words that name a CPU in the names of files and folders, as MKL, faiss, ggml and glibc use them.
_MARK = re.compile(
    r"[_.-]?(?<![a-z])(?:avx(?:_?vnni|[0-9]*)(?:[_-]?(?:spr|vnni|bf16|vbmi2?|mic|skx))*|noavx2?"
    r"|s?sse[0-9](?:[_.]?[12])?|fma|x86[_-]64(?:[_-]v[1-4])?|x64|mc3?|def|cmpt|generic|base(?:line)?"
    r"|compat|nehalem|sandybridge|ivybridge|haswell|skylakex?|cannonlake|cascadelake|icelake"
    r"|cooperlake|alderlake|sapphirerapids|piledriver|zen[0-9]?|glibc-hwcaps)(?![a-z])"
)
_TAG = re.compile(r"\.(?:cpython|pypy|abi3)[^.]*(?=\.so)|(?<=\.so)[.0-9]+$")


def family(path: str) -> str:
    """The same for paths that differ only in the CPU that they name."""
    return re.sub("/+", "/", _MARK.sub("", _TAG.sub("", path.lower())))


def siblings(path: str, others: Iterable[str]) -> list[str]:
    """The other builds of the file at `path`, those with the plainest names first."""
    wanted, plain = family(path), _TAG.sub("", path)
    found = (each for each in others if _TAG.sub("", each) != plain and family(each) == wanted)
    return sorted(found, key=lambda each: (len(each), each))
