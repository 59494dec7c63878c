"""From a request to finished work: collection, training, benchmarks and SITL."""
