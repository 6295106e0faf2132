"""What a build asks of a driver and a GPU."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia import drivers, toolkits
from gpuprobe.gpu.nvidia.capabilities import cover
from gpuprobe.model.cuda import Cause, CudaNeeds, DriverNeed, Flavour, GpuCode, Platform
from gpuprobe.model.host import Driver
from gpuprobe.model.importance import Importance
from gpuprobe.model.version import Version
from gpuprobe.resolve.gpu.components import components_of
from gpuprobe.resolve.gpu.driver_functions import function_needs
from gpuprobe.resolve.gpu.nvidia_libraries import gather_libraries
from gpuprobe.resolve.gpu.platforms import cpu_platforms, platform_of, runtime_version
from gpuprobe.resolve.gpu.users import Depth, GpuFile, GpuFiles


def gather_needs(files: GpuFiles, *, complete: bool) -> CudaNeeds:
    needs = _own_needs(files, complete=complete)
    if not needs.uses_cuda:
        return needs
    return needs._replace(libraries=tuple(gather_libraries(files, complete=complete)))


def _own_needs(files: GpuFiles, *, complete: bool) -> CudaNeeds:
    """Reads only as much of the build's Python as a verdict or the summary depends on."""
    doubtful = every = {each.package for each in (*files.users, *files.vendors)}
    if not complete:
        needs = _needs(files, lambda _: Depth.NONE)
        if not files.users:
            return needs
        doubtful = every if _is_all_in_doubt(needs, files) else _doubtful_packages(needs, files)
        if not doubtful:
            return needs
    needs = _needs(files, lambda _: Depth.USE)
    if _is_uniform(needs):
        return needs
    return _needs(files, lambda f: Depth.IMPORTS if f.package in doubtful else Depth.USE)


def _needs(files: GpuFiles, depth: Callable[[GpuFile], Depth]) -> CudaNeeds:
    cpu = list(cpu_platforms(files))
    # Leftovers of NVIDIA's do not make a CPU framework a CUDA one.
    users = files.users or ([] if cpu else _vendor_files_in_use(files))
    levels = {f.path: files.importance(f, depth(f)) for f in users}
    users = sorted(users, key=lambda f: (files.is_inherited(f.package), levels[f.path].rank))
    platforms: dict[tuple[str, bool], Platform] = {}
    needs: list[DriverNeed] = []
    codes: list[GpuCode] = []
    for_amd: list[GpuFile] = []
    for file in users:
        level = levels[file.path]
        # A plugin with kernels is what makes some builds CUDA builds: ONNX Runtime's, ggml's.
        if level is Importance.SECONDARY and (file.is_supporting or not file.traits.code_size):
            continue
        key = (file.package, file.traits.uses_cuda or file.traits.nvidia)
        if key not in platforms:
            platforms[key] = platform_of(files, file)
        if platforms[key].flavour is Flavour.CUDA:
            cuda = _runs_with(files, file, platforms[key].version)
            code = _code(files, file, cuda, depth(file)) if file in files.users else None
            codes += [code] if code else []
            needs += _driver_needs(file, level, cuda, code)
        elif file in files.users:
            for_amd.append(file)
    needs += _function_needs(files, depth, needs)
    used = [file for file in files.users if levels[file.path] is not Importance.SECONDARY]
    gathered = CudaNeeds(
        (*_sort_by_relevance(list(platforms.values())), *cpu),
        tuple(needs),
        tuple(codes),
        tuple(each for file in used for each in components_of(files, file)),
        tuple((file.path, file.traits.unread) for file in files.users if file.traits.unread),
    )
    if not any(each.flavour is Flavour.ROCM for each in gathered.platforms):
        return gathered
    from gpuprobe.resolve.gpu.amd_code import with_amd_code

    return with_amd_code(gathered, files, for_amd, depth)


def _function_needs(
    files: GpuFiles, depth: Callable[[GpuFile], Depth], known: list[DriverNeed]
) -> list[DriverNeed]:
    """Of the files in use, NVIDIA's too, where they ask for more than the file's runtime does."""
    floors = {each.file: each.minimum for each in known if each.cause is Cause.RUNTIME}
    linking = (f for f in files.vendors if "libcuda" in map(libraries.stem, f.traits.elf.needed))
    found: list[DriverNeed] = []
    for file in (*files.users, *linking):
        if needs := list(function_needs(files, file, floors.get(file.path))):
            # Most of NVIDIA's files in an environment are leftovers, so their use is always asked.
            vague = depth(file) is Depth.NONE and file not in files.users
            level = files.importance(file, Depth.USE if vague else depth(file))
            if level is not Importance.SECONDARY:
                found += (each._replace(standing=level) for each in needs)
    return found


def _sort_by_relevance(platforms: list[Platform]) -> list[Platform]:
    """A package with files for both vendors does not tell what the build is for."""
    counts = Counter(each.package for each in platforms)

    def order(platform: Platform) -> tuple[bool, bool, bool]:
        both = counts[platform.package] > 1
        return platform.inherited, both, both and platform.flavour is Flavour.ROCM

    return sorted(platforms, key=order)


def _vendor_files_in_use(files: GpuFiles) -> list[GpuFile]:
    """For a build that is one of the vendor's libraries, or uses only its Python bindings."""
    return [
        file
        for file in files.vendors
        if (
            file.traits.shared_runtime
            or file.traits.static_runtime
            or file.traits.amd
            or libraries.cuda_of_name(file.traits.name)
        )
        and not libraries.is_listed(file.traits.name, "instruments")
        and files.resolution.owns(file.path)
        and files.importance(file, Depth.USE) is not Importance.SECONDARY
    ]


def _runs_with(files: GpuFiles, file: GpuFile, built: Version | None) -> Version | None:
    running = runtime_version(files, file)
    if running is None:
        return None if file.traits.nvidia else file.traits.toolkit
    vague = built and built.major == running.major and not libraries.knows_minor(running)
    return built if vague else running


def _code(files: GpuFiles, file: GpuFile, cuda: Version | None, depth: Depth) -> GpuCode | None:
    kernels = file.traits.kernels
    if kernels is None or not kernels.containers:
        return None
    level = files.code_importance(file, depth)
    return GpuCode(
        file.path,
        file.package,
        level,
        kernels.containers,
        file.traits.toolkit or cuda,
        kernels.unlinked,
        files.is_inherited(file.package),
        files.feature(file) if level is Importance.SECONDARY else None,
    )


def _driver_needs(
    file: GpuFile, level: Importance, cuda: Version | None, code: GpuCode | None
) -> Iterator[DriverNeed]:
    """The runtime's, and those of its code where they ask for more."""
    floor = toolkits.minimum_driver(cuda) if cuda else None
    if cuda:
        yield DriverNeed(file.path, file.package, level, Cause.RUNTIME, cuda, floor)
    if code is None or (cuda and floor is None):
        return
    level = Importance.SECONDARY if code.standing is Importance.SECONDARY else level
    for cause, release in _releases_for(code):
        if release and (floor is None or release.driver.major > floor.major):
            minimum = release.driver if cause is Cause.PTX else Version(str(release.driver.major))
            yield DriverNeed(file.path, file.package, level, cause, release.version, minimum)


def _releases_for(code: GpuCode) -> Iterator[tuple[Cause, toolkits.Release | None]]:
    targets = [target for each in code.containers for target in each.targets]
    machine_code = [[t for t in each.targets if not t.arch.ptx] for each in code.containers]
    if any(each and all(target.zstd for target in each) for each in machine_code):
        yield Cause.ZSTD, toolkits.release_for_zstd()
    if not any(machine_code):
        yield Cause.PTX, toolkits.release_for_ptx(min(filter(None, (t.isa for t in targets))))


def _is_all_in_doubt(needs: CudaNeeds, files: GpuFiles) -> bool:
    """True if finding the build's main CUDA libraries, or a check of all of them, needs tracing."""
    options, lead = files.resolution.options, files.users[0]
    varied = len({(each.flavour, each.version) for each in needs.platforms}) > 1
    return (
        options.expect_arch is not None
        or (options.expect is not None and varied)
        or files.importance(lead, Depth.USE) is Importance.SECONDARY
        or lead.is_supporting
        or any(each.outdated for each in needs.components)
    )


def _doubtful_packages(needs: CudaNeeds, files: GpuFiles) -> set[str]:
    """The packages that fail on this host if each of their files counts as required."""
    host = files.resolution.host
    # A package with a file for each CUDA needs only the oldest driver of theirs.
    runtimes = {(n.package, n.minimum) for n in needs.drivers if n.cause is Cause.RUNTIME}
    counts = Counter(package for package, _ in runtimes)
    doubtful = {package for package, count in counts.items() if count > 1}
    files.weighed = needs.drivers
    unmet, ptx = driver_limits(needs.drivers, host.driver)
    doubtful |= unmet
    for gpu in {gpu.capability for gpu in host.gpus or () if gpu.capability}:
        doubtful.update(c.package for c in needs.main_code if not cover(c, gpu, ptx).running)
    if host.amd_gpus and needs.amd_code:
        from gpuprobe.resolve.gpu.amd_code import failing_packages

        doubtful |= failing_packages(needs.amd_code, host)
    return doubtful


def driver_limits(
    needs: Iterable[DriverNeed], driver: Driver | None
) -> tuple[frozenset[str], Version | None]:
    """The packages that it is too old for, and its newest PTX: all that the facts take from it."""
    if driver is None:
        return frozenset(), None
    unmet = frozenset(each.package for each in needs if not drivers.satisfies(driver, each))
    return unmet, drivers.newest_ptx(driver)


def _is_uniform(needs: CudaNeeds) -> bool:
    """True if the files in use pass or fail together on any host, so that tracing is needless."""
    if any(each.cause is Cause.FUNCTION and each.minimum for each in needs.drivers):
        return False
    minimums = {n.file: n.minimum for n in needs.drivers if n.standing is Importance.REQUIRED}
    targets = {(code.package, frozenset(code.counts())) for code in needs.main_code}
    amd = {(code.package, code.bundles[0].targets) for code in needs.amd_code}
    if len(amd) > len({package for package, _ in amd}):
        return False
    return len(set(minimums.values())) < 2 and len(targets) == len({each[0] for each in targets})
