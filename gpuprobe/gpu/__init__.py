"""What files have to do with GPUs. Each vendor's readers and tables are in its own package."""
