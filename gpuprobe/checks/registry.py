"""Every rule, and when it runs. A rule's module is imported only for a stage that is reached."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from gpuprobe.model.finding import Rule


class Stage(StrEnum):
    """What a rule is given. The value names the function of its module that takes it."""

    FAILURES = "diagnose"
    """The loader's failures, where there are any."""
    PAGES = "judge_pages"
    """Every resolution on a host whose pages may be larger than 4K."""
    UNUSED = "describe_unused"
    """A failure of a file that nothing loads."""
    BUILD = "detect"
    """Every resolution, healthy or not."""
    ENVIRONMENT = "judge_environment"
    """An environment that has lost its Python or its packages' files."""
    STORE = "detect_in_store"
    """Every resolution of a Nix store path."""
    TAGS = "judge_tags"
    """A wheel, or the packages of a free-threaded Python."""
    NUMPY = "judge_numpy"
    """A distribution's files that do not fit the installed NumPy."""
    REQUIREMENTS = "judge_requirements"
    """The declared requirements that are violated, where there are any."""
    ABSENT = "judge_absent"
    """A traced import that needs a package which is not on the path."""
    RUNTIMES = "judge_runtimes"
    """The OpenMP runtimes that load, where there are several."""
    CPU = "judge_cpu"
    """The CPU features that a build needs, where the host may lack one."""
    DRIVER_SEARCHES = "judge_searches"
    """The build's searches for the driver, where one ends at no real library."""
    DRIVER_COPIES = "judge_copies"
    """Those that end at a library of another driver than the host's."""
    EXPECTATION = "judge_expectation"
    """What the build is, under `--expect`, `--expect-arch` or `--require-gpu`."""
    DRIVER = "judge_driver"
    """What the build needs of a driver, and the host."""
    KERNELS = "judge_kernels"
    """The build's code for NVIDIA's GPUs, and the host."""
    AMD_DEVICES = "judge_amd_devices"
    """The host's device files, for a build that would run on AMD's GPUs."""
    AMD_KERNELS = "judge_amd_kernels"
    """The build's code for AMD's GPUs, and the host."""
    MIXES = "judge_mixes"
    """Toolkits that meet in a process or a closure."""
    COMPONENTS = "judge_components"
    """The copies of cuDNN and NCCL that load."""
    TOOLCHAIN = "judge_toolchain"
    """Every resolution on a host that has a GPU."""
    IMAGE = "judge_image"
    """An image's variables, and the host that starts it."""
    MACHINE = "judge_machine"
    """This machine, for `gpuprobe host`."""
    SMOKE = "judge_smoke"
    """The smoke test's launches."""
    IMPORT = "judge_import"
    """A real import."""


class Column(StrEnum):
    """A column of the table of hosts."""

    LOADER = "loader"
    CPU = "CPU"
    DRIVER = "driver"
    GPU = "GPU"


class RuleSpec(NamedTuple):
    """Where a rule lives: in `checks/FAMILY/`, in the module that is named after its id."""

    rule: Rule
    family: str
    stages: tuple[Stage, ...]
    column: Column = Column.LOADER

    def module(self) -> ModuleType:
        return import_module(f"gpuprobe.checks.{self.family}.{self.rule.name.lower()}")


RULES = (
    RuleSpec(Rule.FLAVOUR_MISMATCH, "loading", (Stage.FAILURES, Stage.BUILD)),
    RuleSpec(Rule.MISSING_LIBRARY, "loading", (Stage.FAILURES, Stage.UNUSED)),
    RuleSpec(Rule.UNDEFINED_SYMBOL, "loading", (Stage.FAILURES, Stage.UNUSED)),
    RuleSpec(Rule.MISSING_VERSION, "loading", (Stage.FAILURES, Stage.UNUSED)),
    RuleSpec(Rule.PAGE_SIZE, "loading", (Stage.PAGES, Stage.UNUSED)),
    RuleSpec(
        Rule.BAD_ELF, "loading", (Stage.FAILURES, Stage.UNUSED, Stage.ENVIRONMENT, Stage.MACHINE)
    ),
    RuleSpec(Rule.WRONG_ARCHITECTURE, "loading", (Stage.FAILURES, Stage.UNUSED)),
    RuleSpec(Rule.PYTHON_ABI, "loading", (Stage.FAILURES, Stage.UNUSED, Stage.ENVIRONMENT)),
    RuleSpec(Rule.WHEEL_TAG, "loading", (Stage.TAGS,)),
    RuleSpec(Rule.EXEC_STACK, "loading", (Stage.FAILURES, Stage.UNUSED)),
    RuleSpec(Rule.LOAD_ORDER, "loading", (Stage.BUILD,)),
    RuleSpec(Rule.STATIC_TLS, "loading", (Stage.BUILD,)),
    RuleSpec(Rule.FILE_CONFLICT, "loading", (Stage.BUILD,)),
    RuleSpec(Rule.CLOSURE_BLOAT, "loading", (Stage.STORE,)),
    RuleSpec(Rule.IMPORT_FAILED, "loading", (Stage.IMPORT,)),
    RuleSpec(Rule.NUMPY_ABI, "packages", (Stage.NUMPY,)),
    RuleSpec(Rule.MISSING_MODULE, "packages", (Stage.ABSENT,)),
    RuleSpec(Rule.DUPLICATE_RUNTIME, "packages", (Stage.RUNTIMES,)),
    RuleSpec(Rule.UNMET_REQUIREMENT, "packages", (Stage.REQUIREMENTS,)),
    RuleSpec(Rule.CPU_LEVEL, "cpu", (Stage.CPU,), Column.CPU),
    RuleSpec(Rule.UNEXPECTED_BUILD, "gpu", (Stage.EXPECTATION,)),
    RuleSpec(Rule.STUB_DRIVER, "gpu", (Stage.DRIVER_SEARCHES, Stage.MACHINE), Column.DRIVER),
    RuleSpec(
        Rule.DRIVER_UNREACHABLE,
        "gpu",
        (Stage.DRIVER_SEARCHES, Stage.AMD_DEVICES, Stage.MACHINE),
        Column.DRIVER,
    ),
    RuleSpec(
        Rule.DRIVER_MISSING, "gpu", (Stage.DRIVER, Stage.AMD_DEVICES, Stage.MACHINE), Column.DRIVER
    ),
    RuleSpec(
        Rule.DRIVER_MISMATCH,
        "gpu",
        (Stage.DRIVER_COPIES, Stage.DRIVER, Stage.MACHINE),
        Column.DRIVER,
    ),
    RuleSpec(Rule.DRIVER_TOO_OLD, "gpu", (Stage.DRIVER,), Column.DRIVER),
    RuleSpec(
        Rule.GPU_UNSUPPORTED, "gpu", (Stage.KERNELS, Stage.AMD_KERNELS, Stage.MACHINE), Column.GPU
    ),
    RuleSpec(Rule.PTX_TOO_NEW, "gpu", (Stage.KERNELS,), Column.GPU),
    RuleSpec(Rule.CUDA_MIX, "gpu", (Stage.MIXES,)),
    RuleSpec(Rule.CUDA_ROCM_MIX, "gpu", (Stage.MIXES,)),
    RuleSpec(Rule.COMPONENT_VERSION, "gpu", (Stage.COMPONENTS,)),
    RuleSpec(Rule.MISSING_TOOLCHAIN, "gpu", (Stage.TOOLCHAIN,), Column.GPU),
    RuleSpec(Rule.IMAGE_REQUIREMENT, "containers", (Stage.IMAGE,), Column.DRIVER),
    RuleSpec(Rule.NVCC_BROKEN, "host", (Stage.MACHINE,)),
    RuleSpec(Rule.HOST_COMPILER, "host", (Stage.MACHINE,)),
    RuleSpec(Rule.SMOKE_FAILED, "host", (Stage.SMOKE,), Column.GPU),
)
"""In the order in which they run."""


def functions(stage: Stage) -> Iterator[Callable[..., Any]]:
    """Each rule's function for a stage."""
    return (getattr(spec.module(), stage) for spec in RULES if stage in spec.stages)


def run(stage: Stage, *given: object) -> Iterator[Any]:
    """All that the rules of a stage yield."""
    for function in functions(stage):
        yield from function(*given)
