"""The kernels that a build has for AMD's GPUs: its own, and those of the ROCm that it loads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from gpuprobe.elf.errors import BadElfError
from gpuprobe.gpu import libraries
from gpuprobe.gpu.amd import kpack, targets, tensile, variables
from gpuprobe.gpu.amd.bundles import UnreadableError
from gpuprobe.model.build import Layout
from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.host import Host
from gpuprobe.model.importance import Importance
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.rocm import AmdCode, Bundles, Store
from gpuprobe.resolve.gpu.users import Depth, GpuFile, GpuFiles

_BLAS = ("librocblas", "libhipblas")


def with_amd_code(
    needs: CudaNeeds, files: GpuFiles, own: Iterable[GpuFile], depth: Callable[[GpuFile], Depth]
) -> CudaNeeds:
    """`own` are the build's files that use ROCm."""
    kernels = _Kernels(files, depth)
    for file in own:
        kernels.add(file)
    kernels.add_libraries()
    names = {code.file: tuple(code.architectures()) for code in reversed(kernels.codes)}
    return needs._replace(
        platforms=tuple(p._replace(amd_targets=names.get(p.file, ())) for p in needs.platforms),
        unread=tuple((dict(needs.unread) | kernels.unread).items()),
        amd_code=tuple(kernels.codes),
    )


class _Kernels:
    """What has been gathered of one build's files, and what of them could not be read."""

    def __init__(self, files: GpuFiles, depth: Callable[[GpuFile], Depth]) -> None:
        self._files, self._depth = files, depth
        self._environment = files.resolution.host.environment
        self._archives = kpack.Archives(files.fs, self._environment)
        self.codes: list[AmdCode] = []
        self.unread: dict[str, str] = {}

    def add(self, file: GpuFile) -> None:
        """One of the build's own files."""
        level = self._files.code_importance(file, self._depth(file))
        feature = self._files.feature(file) if level is Importance.SECONDARY else None
        self._read(file, AmdCode(file.path, file.package, level, (), feature=feature))
        self._note_unseen_blas(file)

    def add_libraries(self) -> None:
        """Those of ROCm's libraries that are in use."""
        for file in (each for each in self._files.vendors if each.traits.amd):
            # Without users the build is such a library, and some of its files may be leftovers.
            depth = self._depth(file) if self._files.users else Depth.USE
            level, stem = self._files.importance(file, depth), libraries.stem(file.traits.name)
            if level is Importance.SECONDARY:
                continue
            code = AmdCode(file.path, file.package, level, (), library=stem)
            self._read(file, code)
            self._note_unseen_blas(file)
            if stem in tensile.LIBRARIES:
                self._read_tensile(file, code)

    def _read(self, file: GpuFile, code: AmdCode) -> None:
        with self._reading(file):
            if kpack.REFERENCE in file.traits.elf.sections:
                bundles, archives, place = self._archives.of_library(file.traits.elf, file.path)
                if not archives and self._files.resolution.build.layout is Layout.WHEEL:
                    raise UnreadableError("its kernels are in kpack archives, in other wheels")
                code = code._replace(store=Store.KPACK, archives=archives, place=place)
                self._keep(file, code, bundles)
            elif file.traits.bundles is None:
                raise UnreadableError(file.traits.unread)
            else:
                self._keep(file, code, file.traits.bundles)

    def _read_tensile(self, file: GpuFile, code: AmdCode) -> None:
        with self._reading(file):
            fs, environment = self._files.fs, self._environment
            folder, served = tensile.tensile_targets(fs, code.library, file.path, environment)
            code = code._replace(store=Store.TENSILE, place=folder)
            self._keep(file, code, (Bundles(tuple(served), 1),))

    def _keep(self, file: GpuFile, code: AmdCode, bundles: tuple[Bundles, ...]) -> None:
        if bundles:
            self.codes.append(code._replace(bundles=bundles, distribution=self._is_packaged(file)))

    def _is_packaged(self, file: GpuFile) -> bool:
        loaded = (each for each in file.entry.load.link_map if "libamdhip64" in each.name)
        paths = [self._files.fs.real(each.path) for each in loaded if each.elf] or [file.path]
        return any(store_path(each) or each.startswith("/usr/lib") for each in paths)

    def _note_unseen_blas(self, file: GpuFile) -> None:
        linked = file.linked().items() if self._files.resolution.host.amd_gpus != () else ()
        if any(libraries.stem(name) in _BLAS and each.stand_in for name, each in linked):
            self.unread["librocblas.so"] = "it is the host's, and its files are not available"

    @contextmanager
    def _reading(self, file: GpuFile) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            self.unread[file.path] = str(error)
        except BadElfError as error:
            self.unread[file.path] = f"it {error.reason}"


def failing_packages(codes: Iterable[AmdCode], host: Host) -> set[str]:
    """Those with a file that lacks code for one of the host's GPUs, in any mode of it."""
    seen = variables.devices(host.amd_gpus or (), host.environment)
    modes = {mode for each in seen if each.target for mode in targets.modes(each.target)}
    return {code.package for code in codes if any(targets.lacking(code, each) for each in modes)}
