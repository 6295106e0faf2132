"""The ways in which gpuprobe cannot give a verdict. The command line exits 2 on each."""


class GpuprobeError(Exception):
    """It could not check. The message is one line, for the user."""


class InputError(GpuprobeError):
    """A path, an argument or a file that the user gave is unusable."""


class UnsupportedInputError(InputError):
    """A sound input of a kind that gpuprobe does not check, such as a build for Windows."""


class PlatformError(InputError):
    """An image has no variant for the platform that is wanted."""


class LimitError(GpuprobeError):
    """The input is past one of the limits in `gpuprobe.model.limits`."""
