"""One module per command. They import their library inside the function, so `--help` is quick."""
