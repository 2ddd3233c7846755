"""Speed and memory beside scikit-learn. Run `python -m gmmcore.benchmark --help`."""
