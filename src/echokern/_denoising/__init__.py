"""`denoise`: candidate smoothers, and the validation that blends them for each column."""
