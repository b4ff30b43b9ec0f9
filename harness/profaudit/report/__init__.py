"""Results as terminal text, JSON, JUnit XML and HTML. Reports render; they decide nothing."""
