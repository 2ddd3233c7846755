"""Expectation-maximisation: what is maximised, and the loop that does it."""
