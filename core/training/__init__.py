"""Training networks: the small tasks' classifiers, and fine-tuning on defended images."""
