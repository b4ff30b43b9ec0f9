"""The `profaudit` command: one module for each subcommand."""
