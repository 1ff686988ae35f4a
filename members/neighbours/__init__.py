"""Item neighbourhood models."""
