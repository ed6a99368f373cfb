"""What goes on inside a defense and the classifier, for one image."""
