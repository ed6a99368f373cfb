"""The device, fast matrix operations, and scheduling long work."""
