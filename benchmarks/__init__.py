"""Speed, as ratios to a careful peer within one run. See docs/performance.md."""
