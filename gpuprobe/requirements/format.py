from gpuprobe.formats.requirements_v1 import document_of

__all__ = ["document_of"]
