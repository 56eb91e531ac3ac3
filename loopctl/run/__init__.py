"""A run's life: planning it, driving it, steering it from outside, and taking it back."""
