"""Image files, labelled sets and the built-in photos."""
