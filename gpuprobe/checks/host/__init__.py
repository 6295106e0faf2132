"""The rules that only `gpuprobe host` applies: the compilers and the smoke test."""
