"""Local patterns: LBP, LTP and LQP, and the samples, codes and words that they are made of."""
