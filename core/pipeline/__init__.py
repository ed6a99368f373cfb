"""The one computation: a Setup, images and a Case give each image's Outcome."""
