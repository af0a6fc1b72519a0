"""The coordinator: it checks, starts and stops the nodes, and fetches what they recorded."""
