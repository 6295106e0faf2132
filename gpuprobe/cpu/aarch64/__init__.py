"""AArch64: its features and cores, and its instructions as masks on their words."""
