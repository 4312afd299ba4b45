"""Users' series: their container, names, times, scaling and screening."""
