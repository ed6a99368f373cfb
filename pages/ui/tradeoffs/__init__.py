"""The parts of the Tradeoffs page."""
