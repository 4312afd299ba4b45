"""Learn dynamics and the states that they move together, from noisy rows."""
