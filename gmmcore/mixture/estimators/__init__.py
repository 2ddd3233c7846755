"""Estimators turn arguments into a specification, and a result into attributes."""
