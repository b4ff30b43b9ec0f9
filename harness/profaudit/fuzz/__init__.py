"""Search for programs and recordings that a tool converts wrongly. See docs/fuzzing.md."""
