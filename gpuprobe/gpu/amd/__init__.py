"""Offload bundles, kernels kept beside a library, and the table of AMD's GPUs."""
