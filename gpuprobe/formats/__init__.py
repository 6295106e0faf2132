"""The files that users store: profiles, requirements and baselines, with one validator."""
