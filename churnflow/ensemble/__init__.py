"""The ensemble that a guard consults: its members, their calibration, keeping it small, and distilling it."""
