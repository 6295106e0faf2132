"""Which runtime an image is judged under, and which others are worth a note."""

from gpuprobe.model.container import Runtime
from gpuprobe.model.host import Host
from gpuprobe.model.image import Image, ImageKind
from gpuprobe.model.options import Options

_OF_KIND = {ImageKind.SIF: Runtime.APPTAINER, ImageKind.ENROOT: Runtime.ENROOT}
# enroot is left out: its users give it the variables without which every image would fail.
_COMMON = (Runtime.LEGACY, Runtime.GKE, Runtime.APPTAINER)


def runtime_for(image: Image, host: Host, options: Options) -> Runtime:
    return _settled(image, host, options) or Runtime.CDI


def other_runtimes(image: Image, host: Host, options: Options) -> tuple[Runtime, ...]:
    return () if _settled(image, host, options) else _COMMON


def _settled(image: Image, host: Host, options: Options) -> Runtime | None:
    if options.runtime is not None:
        return Runtime.parse(options.runtime)
    return _OF_KIND.get(image.kind) or host.runtime
