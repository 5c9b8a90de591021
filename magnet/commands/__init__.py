"""One file for each subcommand. They parse, call the library and print."""
