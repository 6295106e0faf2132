"""What is said of an image because of the runtime that starts it."""
