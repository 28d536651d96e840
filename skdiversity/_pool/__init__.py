"""From the models that users have to honest predictions of their members."""
