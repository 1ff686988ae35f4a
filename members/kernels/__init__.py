"""What every kernel is made of: the decorator, vector and scalar primitives, and the thread pool."""
