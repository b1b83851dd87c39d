"""compare, study and train: sets of pure jobs, handed to an executor."""
