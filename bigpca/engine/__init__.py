"""Passes over a data set: how they are cut up, and running them on threads or a cluster."""
