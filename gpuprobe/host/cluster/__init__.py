"""A Kubernetes cluster's nodes as hosts."""
