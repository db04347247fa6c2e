"""Training students on Ray Tune, and choosing the winner."""
