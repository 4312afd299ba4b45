"""From scaled rows to a readout."""
