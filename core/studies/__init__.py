"""Long runs built on the evaluation loop: sweeps, searches and audits, saved as they go."""
