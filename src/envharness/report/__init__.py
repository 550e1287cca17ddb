"""What people see of a run: one HTML file, or the same pages served live."""
