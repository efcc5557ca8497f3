"""What a label means, and the pieces and colours of its classes."""
