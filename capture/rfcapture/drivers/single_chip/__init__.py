"""Single-chip TI radars: commands over UART, samples through a DCA1000 card."""
