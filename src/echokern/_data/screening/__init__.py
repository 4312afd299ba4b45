"""What measured values mean: codes, faults, changes of level and floors."""
