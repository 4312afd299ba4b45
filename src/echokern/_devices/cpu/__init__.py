"""The CPU: compiled time loops, and SciPy for linear algebra."""
