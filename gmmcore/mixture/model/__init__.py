"""The immutable mixture, and what follows from it: scores, marginals and random rows."""
