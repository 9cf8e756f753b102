"""The data models: a random stream in, a training sample out."""
