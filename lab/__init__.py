"""Two emulated hosts with real kernel RDMA, driven from outside. See docs/testing.md."""
