"""`TreeSum`, and the steps that make a small one from a large model."""
