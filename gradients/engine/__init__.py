"""Forward and reverse mode on flat lists of tensors, and on graphs."""
