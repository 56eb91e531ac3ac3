"""Many machines: submitting runs, and the workers that drive them."""
