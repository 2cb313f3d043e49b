"""What runs in a worker. It is sent as source, so it imports only cloudpickle and the standard library."""
