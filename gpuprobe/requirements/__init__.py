"""What builds need of any host: finding it, comparing it, and matching it with a host."""
