"""Front doors. They translate; they decide nothing."""
