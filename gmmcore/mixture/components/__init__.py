"""The kinds of component that a mixture is made of."""
