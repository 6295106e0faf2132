"""From any form of image to its configuration and its files."""

from __future__ import annotations

from collections.abc import Callable

from gpuprobe.fs import tar
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.layers import LayerFS
from gpuprobe.fs.local import LOCAL, RootedFS
from gpuprobe.fs.scratch import Scratch, Spooled, compression_of, decompressed
from gpuprobe.images import manifests, roots
from gpuprobe.images.forms import Form, Source, is_layout, is_root
from gpuprobe.images.platforms import Choice, Platform
from gpuprobe.images.stack import add_in_place, stacked
from gpuprobe.images.stores import FileStore, naming, reader
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.image import Image, ImageKind

_OVERLAY = NotChecked("the SIF's overlay partition", "only its root partition is read")


def open_image(
    name: str, source: Source, choice: Choice, progress: Callable[[str], None] = lambda _: None
) -> tuple[Image, FileSystem] | None:
    """None for an archive of something else. Raises `GpuprobeError`, with `name` in it."""
    with naming(f"{name}:"):
        return _Opening(name, choice._replace(tag=source.tag), progress).open(source)


class _Opening:
    """The reading of one image."""

    def __init__(self, name: str, choice: Choice, progress: Callable[[str], None]) -> None:
        self._name, self._choice, self._progress = name, choice, progress
        self._scratch, self._doing = Scratch(self._tell), name

    def open(self, source: Source) -> tuple[Image, FileSystem] | None:
        form, path, name = source.form, source.path, self._name
        if form is Form.REGISTRY:
            from gpuprobe.images.registry import Registry

            with Registry(path) as registry:
                parts = manifests.in_index(registry, registry.top, self._choice)
                return stacked(name, registry, parts, self._scratch, self._begin)
        if form in (Form.SIF, Form.SQUASHFS):
            return self._squashed(path, form)
        fs: FileSystem | None
        if form is Form.BUNDLE:
            fs, config = RootedFS(f"{path}/rootfs"), LOCAL.read_bytes(f"{path}/config.json")
            return roots.of_bundle(name, config) if config else roots.described(name, fs), fs
        if (fs := self._archive(path) if form is Form.ARCHIVE else RootedFS(path)) is None:
            return None
        if is_layout(fs):
            store = FileStore(fs)
            parts = manifests.in_archive(store, self._choice)
            return stacked(name, store, parts, self._scratch, self._begin)
        if any(fs.lexists(f"/{each}/layer.tar") for each in fs.names("/")):
            raise InputError("manifest.json is missing")
        return (roots.described(name, fs), fs) if is_root(fs) and not source.tag else None

    def _archive(self, path: str) -> LayerFS | None:
        file, fs = LOCAL.open(path), LayerFS()
        if not (compression := compression_of(file.read(0, 8))):
            add_in_place(fs, file, layer=False)
            return fs
        stream = Spooled(decompressed(reader(file)), self._scratch)
        # zstandard gives nothing of a torn block, and no error.
        if not (head := stream.read(0, tar.BLOCK)) and compression == "zstd":
            raise InputError("is cut short, or empty")
        if not tar.is_tar(head):
            return None
        add_in_place(fs, stream, layer=False)
        stream.finish()
        return fs

    def _squashed(self, path: str, form: Form) -> tuple[Image, FileSystem]:
        from gpuprobe.fs.squashfs import read_squashfs
        from gpuprobe.images.sif import read_sif

        if form is Form.SQUASHFS:
            fs = read_squashfs(path, 0, self._scratch)
            return roots.described(self._name, fs, ImageKind.ENROOT), fs
        sif, wanted = read_sif(LOCAL.open(path)), self._choice
        platform = Platform("linux", sif.architecture) if sif.architecture else None
        if platform and wanted.insisted and wanted.platform[:2] != platform[:2]:
            raise InputError(f"has no image for {wanted.platform}, only {platform}")
        fs = read_squashfs(path, sif.offset, self._scratch)
        image = roots.described(self._name, fs, ImageKind.SIF)
        return image._replace(platform=str(platform or ""), gaps=(_OVERLAY,) * sif.has_overlay), fs

    def _begin(self, layer: str) -> None:
        self._doing = f"{layer} of {self._name}"
        self._progress(f"reading {self._doing}")

    def _tell(self, unpacked: int) -> None:
        self._progress(f"unpacking {self._doing}: {unpacked >> 20:,} MiB")
