"""The two classifiers of Chen & El Alaoui: the cone program, which they call "LP", and gradient descent."""
