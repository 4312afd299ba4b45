"""The mathematics, on plain arrays and for every device."""
