"""Clustering algorithms other than mixtures."""
