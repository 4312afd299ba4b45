"""A driven system as a small recurrent network, fitted to the error of its free run."""
