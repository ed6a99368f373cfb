"""The cache and the user's saved data."""
