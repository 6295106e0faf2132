"""File systems: every read of a build or of a target goes through one."""
