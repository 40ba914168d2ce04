"""What the user gives: sources, settings, input values, weights and plug-ins."""
