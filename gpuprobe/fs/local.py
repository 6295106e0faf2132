"""This machine's file system."""

from gpuprobe.fs.base import FileSystem

LOCAL = FileSystem()
