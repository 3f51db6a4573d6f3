"""Running any recipe, for any kind of model."""
