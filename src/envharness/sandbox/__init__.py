"""Running untrusted things."""
