"""Which published build of a framework suits some hosts."""
