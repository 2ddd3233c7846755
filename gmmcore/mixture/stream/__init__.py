"""Fitting batch by batch, in bounded memory and in any order."""
