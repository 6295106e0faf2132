"""What a build asks of CUDA, and where its loader finds the driver."""
