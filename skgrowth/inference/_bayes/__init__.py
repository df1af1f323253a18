"""Posterior sampling, on the likelihood and the parameters of the fit."""
