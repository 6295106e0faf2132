"""What each container runtime does to an image, as read from its source."""
