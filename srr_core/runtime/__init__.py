"""What the process offers: threads, memory, imports and the compiler."""
