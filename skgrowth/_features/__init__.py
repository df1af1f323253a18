"""Features for prediction, from the histories of markers."""
