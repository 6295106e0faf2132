"""A profile: a host as a JSON file, saved by `gpuprobe host` or typed by hand."""
