"""What a run changed: listing it, taking it back, and freeing the storage that it takes."""
