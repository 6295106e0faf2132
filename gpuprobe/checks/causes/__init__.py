"""From failures of loading to their root causes, with the evidence for each."""
