"""Fat binaries, the versions of CUDA's parts, and the tables of drivers and GPUs."""
