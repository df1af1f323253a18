"""Weighted least squares: fit the model's own moments to the sample's."""
