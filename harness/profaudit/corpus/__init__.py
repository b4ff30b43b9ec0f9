"""`check --corpus`: many cases, in parallel, with one report. See docs/corpus.md."""
