"""The methods: a training sample in, fitted models out."""
