"""One module for each section of the benchmark. Each has measure() and verdicts()."""
