"""The forecasters. Each is a state and a step."""
