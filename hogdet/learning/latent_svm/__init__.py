"""Training roots and parts by latent SVM (thesis chapter 3)."""
